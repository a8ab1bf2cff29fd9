//! `atomic` statements and `critical` blocks.

use super::{
    Expander,
    checks::{Check, escaped},
    emit, local, nth_local,
    rewrite::{Access, Edit, StandIn},
};
use crate::{
    model::Plan,
    syntax::{Atomic, AtomicOp, Combine, Construct, Id, Moment, OLD, Target, span_of, text},
};
use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote, quote_spanned};

/// The variant of the runtime's `Update`.
fn update_of(combine: &Combine) -> TokenStream {
    let name = match combine {
        Combine::Operator(operator) => operator.to_token_stream().to_string(),
        Combine::Method(method) => method.to_string(),
        Combine::Function(_) => String::new(),
    };
    match name.trim_end_matches('=') {
        "+" | "wrapping_add" => quote!(Add),
        "-" | "wrapping_sub" => quote!(Sub),
        "&" => quote!(And),
        "|" => quote!(Or),
        "^" => quote!(Xor),
        "min" => quote!(Min),
        "max" => quote!(Max),
        _ => quote!(Other),
    }
}

impl<'m> Expander<'m> {
    /// The runtime's `AtomicPlace`, for a place that no other thread has: `&mut` proves it, unless it is a raw
    /// pointer's.
    fn private_target(&mut self, target: &Target) -> TokenStream {
        let written = self.expr(&target.written);
        let pointer = self.place(&target.place);
        let check = target.is_dereferenced.then(|| {
            let strategy = emit::dispatch(quote!(Project), &pointer);
            quote_spanned!(target.place.span()=> if false { #strategy.is_exclusive(&#pointer) })
        });
        quote_spanned!(span_of(&target.written)=> { #check ::omp::__private::AtomicPlace::private(&mut #written) })
    }

    /// The runtime's `AtomicPlace`, in a proxy.
    fn shared_target(&mut self, target: &Target) -> TokenStream {
        let proxy = self.place(&target.place);
        let span = span_of(&target.written);
        let mut element = match &Vec::from_iter(target.indices.iter().map(|index| self.expr(index)))[..] {
            [] => quote_spanned!(span=> #proxy.__omp_target(0_usize)),
            [index] => quote_spanned!(span=> #proxy.__omp_target(#index)),
            all => quote_spanned!(span=> #proxy.__omp_target(::omp::__private::Nested([#(#all),*]))),
        };
        let at = syn::Ident::new("__omp_at", span);
        let whole = quote_spanned!(span=> (*#at));
        for field in &target.fields {
            // rustc refuses a reference to a field that a packed struct may misalign.
            let strategy = emit::dispatch(quote!(Project), &whole);
            let checks = quote_spanned!(span=> #strategy.projects(&#whole); let _ = &#whole.#field;);
            element = quote!({
                let __omp_element = #element;
                // SAFETY: `projects` compiles only if no `Deref` lies on the way, so this is a field of the element.
                unsafe { __omp_element.field(|#at| { if false { #checks } &raw mut #whole.#field }) }
            });
        }
        let name = target.place.to_string();
        let inner = target.inner_indices.iter().map(|index| self.expr(index));
        quote_spanned!(span=> (#element) #(.element(#inner, #name))*)
    }

    pub(super) fn atomic(&mut self, id: Id, atomic: &Atomic) -> TokenStream {
        let is_shared = !self.edits_of(id).is_empty();
        let target =
            if is_shared { self.shared_target(&atomic.target) } else { self.private_target(&atomic.target) };
        let span = span_of(&atomic.target.written);
        let name = escaped(&text(&atomic.target.written));
        let message = format!("`atomic` cannot work on `{name}`, which is a `{{T}}`");
        let advice = format!(
            "it takes integers, floats, `bool` and other `bytemuck::NoUninit` types of up to 64 bits; for more, put the \
             statement in a `#[critical({})]` block",
            atomic.target.place
        );
        let value = quote!(__omp_place.never());
        let check = Check::new(quote!(Exchanging), [&value; 2], span, [message, advice]);
        let passed = check.pass(quote!(__omp_place));
        let target = quote!({ let __omp_place = #target; #passed });
        let order = format_ident!("{}", atomic.order);
        let old = format_ident!("{OLD}");
        let order = quote!(::core::sync::atomic::Ordering::#order);
        let call = |method: &str, arguments: TokenStream| {
            let method = syn::Ident::new(method, span);
            quote!((#target).#method(#arguments))
        };
        let update = |operand: &dyn ToTokens, kind: TokenStream, combine: TokenStream| {
            let call =
                call("update", quote!(__omp_value, (::omp::__private::Update::#kind, #order), #combine));
            quote!(let (#old, __omp_new) = { let __omp_value = #operand; #call };)
        };
        let mut after = None;
        let exchange = match &atomic.operation {
            AtomicOp::Read if atomic.capture.is_none() => return call("read", order),
            AtomicOp::Read => {
                let read = call("read", order);
                quote!(let #old = #read;)
            }
            AtomicOp::Write(value) => {
                let value = self.expr(value);
                let method = if atomic.capture.is_none() { "store" } else { "write" };
                let write = call(method, quote!(__omp_value, #order));
                let write = quote!({ let __omp_value = #value; #write });
                if atomic.capture.is_none() {
                    return write;
                }
                quote!(let (#old, __omp_new) = #write;)
            }
            AtomicOp::Update(combine, operand) => {
                update(&self.expr(operand), update_of(combine), self.combine(combine, false))
            }
            AtomicOp::Apply(value) => {
                let value = self.expr(value);
                update(&quote!(()), quote!(Other), quote!(|#old, ()| #value))
            }
            AtomicOp::Compare { condition, value, rest, otherwise } => {
                let [condition, value, rest] = [condition, value, rest].map(|part| self.expr(part));
                let changed = emit::optional(Some(value));
                let kept = emit::optional(None::<TokenStream>);
                let modify = call("modify", quote!(#order, |#old| if #condition { #changed } else { #kept }));
                let otherwise = otherwise.iter().map(|otherwise| self.expr(otherwise));
                after = Some(quote!(if __omp_changed.is_some() #rest #(else #otherwise)*));
                quote!(let (#old, __omp_changed) = #modify; let __omp_new = __omp_changed.unwrap_or(#old);)
            }
        };
        match atomic.capture.as_ref().map(|(variable, moment)| (self.expr(variable), moment)) {
            None => quote!({ #exchange #after }),
            Some((variable, Moment::Before)) => quote!({ #exchange #variable = #old; #after }),
            Some((variable, Moment::After)) => quote!({ #exchange #after #variable = __omp_new; }),
        }
    }

    pub(super) fn critical(&mut self, block: &'m Construct) -> TokenStream {
        let (mut locks, mut last_uses) = (Vec::new(), TokenStream::new());
        for edit in self.edits_of(block.id) {
            let Edit::Lock(owner, numbers) = edit else { continue };
            let Plan::Parallel(body) = &self.model.plans[&owner] else {
                unreachable!("only those have locks")
            };
            let (mut opens, mut names) = (TokenStream::new(), Vec::new());
            let guard = local("guard", owner);
            for &number in numbers {
                let place = &body.variables[number].place;
                let cell = nth_local("variable", owner, number);
                let local = place.local();
                let name = names.push_mut(place.to_string());
                // SAFETY: the guard shows that this thread has the construct's lock, with this variable marked as in
                // use.
                opens.extend(quote!(#[allow(unused_mut, unused_variables)] let mut #local = unsafe { #cell.open(#name, #guard) };));
                last_uses
                    .extend(self.stand_ins.push_mut(StandIn::of(place, Access::Dereferenced)).last_use());
            }
            locks.push((owner, numbers.iter().map(|&number| number as u32), names.join(", "), opens));
        }
        let mut code = self.statements(&block.statements);
        if locks.is_empty() {
            let guarded = &block.clauses.guarded;
            let is_shared = guarded.iter().map(|place| emit::dispatch(quote!(Reference), &self.place(place)));
            let is_bare = guarded.is_empty();
            let check = quote_spanned!(block.span=> ::omp::__private::without_lock(#is_bare #(|| #is_shared.is_shared())*));
            return quote!(#check; #code);
        }
        code = quote!(let __omp_value = { #code }; #last_uses __omp_value);
        // Every block takes a team's lock before the kernel's, so that no two can wait for each other.
        for (owner, numbers, names, opens) in locks {
            let lock = local("lock", owner);
            let sharing = local("sharing", owner);
            let guard = local("guard", owner);
            let arguments = quote!(#sharing, const { ::omp::__private::Variables::new(&[#(#numbers),*], #names) }, __omp_block);
            let run = quote_spanned!(block.span=> #lock.run(#arguments));
            code = quote! {
                let __omp_block = ::omp::__private::with_guard(|#guard| { #opens #code });
                // SAFETY: the sharing is `Private` only in a region that one thread runs, whose lock is its own.
                unsafe { #run }
            };
        }
        code
    }
}
