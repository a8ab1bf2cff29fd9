//! omp-offload's directives. The facade documents them.
//!
//! Each function goes through these stages once, and each stage knows only those before it.
//!
//! 1. `syntax` parses the directives, and resolves every name to its variable.
//! 2. `analysis` finds how a piece of code uses the variables around it, as far as its tokens tell.
//! 3. `model` decides from that how each construct treats each variable.
//! 4. `validate` reports what is wrong in the model.
//! 5. `expand` turns a valid model into calls.
//!
//! A stage's `mod.rs` lists what the later ones may use of it.
//!
//! The macros see no types, so the model is made of guesses. No result rests on one: a wrong guess costs time, or
//! fails to compile, or fails a check at run time.

mod analysis;
mod derive;
mod expand;
mod fallback;
mod model;
mod syntax;
mod validate;

use proc_macro::TokenStream;
use syn::{Error, parse_macro_input};

/// See `omp::target`.
#[proc_macro_attribute]
pub fn target(clauses: TokenStream, item: TokenStream) -> TokenStream {
    let item = proc_macro2::TokenStream::from(item);
    expand::target(clauses.into(), item.clone()).unwrap_or_else(|error| fallback::serial(item, &error)).into()
}

/// See `omp::offload`.
#[proc_macro_attribute]
pub fn offload(clauses: TokenStream, item: TokenStream) -> TokenStream {
    let item = proc_macro2::TokenStream::from(item);
    expand::offload(clauses.into(), item.clone())
        .unwrap_or_else(|error| fallback::serial(item, &error))
        .into()
}

/// See `omp::Map`.
#[proc_macro_derive(Map, attributes(map))]
pub fn derive_map(input: TokenStream) -> TokenStream {
    derive::map(&parse_macro_input!(input)).unwrap_or_else(Error::into_compile_error).into()
}

/// These run only where no `#[offload]` or `#[target]` has consumed them.
macro_rules! statement_directives {
    ($($name:ident)*) => {$(
        #[doc = concat!("See `omp::", stringify!($name), "`.")]
        #[proc_macro_attribute]
        pub fn $name(_: TokenStream, item: TokenStream) -> TokenStream {
            let message = concat!(
                "`", stringify!($name), "` stands on a statement, in a function that has `#[offload]` or `#[target]`"
            );
            fallback::serial(item.into(), &Error::new(proc_macro2::Span::call_site(), message)).into()
        }
    )*};
}
statement_directives! {
    target_data teams_distribute_parallel_for teams_distribute teams_parallel
    target_teams_distribute_parallel_for target_teams_distribute target_teams_parallel
    parallel_for atomic critical unroll team_shared
}
