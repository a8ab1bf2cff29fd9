//! [`Map`] for the standard library's types that are not `Pod`.

use super::{Composite, HostSlice, Links, Map, Pointee, PointerKind, Shape};
use crate::plugin::Address;
use std::{cmp::Ordering, ops::Range, ptr};

macro_rules! flat {
    ($($t:ty),*) => {$(
        // SAFETY: it has neither pointers nor interior mutability.
        unsafe impl Map<Composite<()>> for $t {
            const IS_DEEP: bool = false;
            fn links(&self, _: &mut Links) {}
        }
    )*};
}
flat!(bool, char, Ordering);

macro_rules! tuples {
    ($(($($t:ident $m:ident $n:tt),*))*) => {$(
        // SAFETY: it holds only its fields.
        unsafe impl<$($t: Map<$m>, $m),*> Map<Composite<($($m,)*)>> for ($($t,)*) {
            const IS_DEEP: bool = $($t::IS_DEEP)||*;
            fn links(&self, links: &mut Links) {
                $(self.$n.links(links);)*
            }
        }
    )*};
}
tuples! {
    (A MA 0)
    (A MA 0, B MB 1)
    (A MA 0, B MB 1, C MC 2)
    (A MA 0, B MB 1, C MC 2, D MD 3)
    (A MA 0, B MB 1, C MC 2, D MD 3, E ME 4)
    (A MA 0, B MB 1, C MC 2, D MD 3, E ME 4, F MF 5)
    (A MA 0, B MB 1, C MC 2, D MD 3, E ME 4, F MF 5, G MG 6)
    (A MA 0, B MB 1, C MC 2, D MD 3, E ME 4, F MF 5, G MG 6, H MH 7)
}

// SAFETY: it holds only its elements. An array of `Pod` is `Pod`, and has that implementation alone.
unsafe impl<T: Map<Composite<M>>, M, const N: usize> Map<Composite<[M; 1]>> for [T; N] {
    const IS_DEEP: bool = T::IS_DEEP;
    fn links(&self, links: &mut Links) {
        self.iter().for_each(|element| element.links(links));
    }
}

// SAFETY: it holds only its value.
unsafe impl<T: Map<M>, M> Map<Composite<(M,)>> for Option<T> {
    const IS_DEEP: bool = T::IS_DEEP;
    fn links(&self, links: &mut Links) {
        self.iter().for_each(|value| value.links(links));
    }
}

// SAFETY: it holds only its value or error.
unsafe impl<T: Map<M>, M, E: Map<N>, N> Map<Composite<(M, N)>> for Result<T, E> {
    const IS_DEEP: bool = T::IS_DEEP || E::IS_DEEP;
    fn links(&self, links: &mut Links) {
        match self {
            Ok(value) => value.links(links),
            Err(error) => error.links(links),
        }
    }
}

// SAFETY: it holds only its ends.
unsafe impl<T: Map<M>, M> Map<Composite<(M,)>> for Range<T> {
    const IS_DEEP: bool = T::IS_DEEP;
    fn links(&self, links: &mut Links) {
        self.start.links(links);
        self.end.links(links);
    }
}

/// # Safety
/// `slot` is a copy of a holder that is laid out as `*mut P`.
unsafe fn retarget_pointer<P: Pointee + ?Sized>(slot: *mut u8, address: Address) {
    let slot = slot.cast::<*mut P>();
    // SAFETY: the caller passes a copy of the holder.
    unsafe { slot.write(P::moved(slot.read(), address)) }
}

macro_rules! pointers {
    ($($holder:ty: $kind:ident),*) => {$(
        // SAFETY: `links` gives its one pointer, and what that points to is `Map` too.
        unsafe impl<P: Pointee<Element: Map<M>> + ?Sized, M> Map<Composite<(M,)>> for $holder {
            const IS_DEEP: bool = true;
            fn links(&self, links: &mut Links) {
                // SAFETY: it is laid out as a raw pointer. Reading it as one keeps the right to write.
                let target = unsafe { ptr::from_ref(self).cast::<*mut P>().read() };
                links.push(self, HostSlice::of(P::elements(target)), PointerKind::$kind, retarget_pointer::<P>);
            }
        }
    )*};
}
pointers!(&P: Shared, &mut P: Unique, Box<P>: Owning);

// SAFETY: `links` gives its one pointer, and the elements are `Map` too.
unsafe impl<T: Map<M>, M> Map<Composite<(M,)>> for Vec<T> {
    const IS_DEEP: bool = true;
    fn links(&self, links: &mut Links) {
        unsafe fn retarget<T>(slot: *mut u8, address: Address) {
            let slot = slot.cast::<Vec<T>>();
            // SAFETY: the caller passes a copy of a `Vec<T>`. No kernel can grow or drop the new one.
            unsafe { slot.write(Vec::from_raw_parts(address as *mut T, (*slot).len(), (*slot).len())) }
        }
        links.push(
            self,
            HostSlice::of(ptr::slice_from_raw_parts(self.as_ptr(), self.len())),
            PointerKind::Owning,
            retarget::<T>,
        );
    }
}

fn text(address: *const u8, count: usize) -> HostSlice {
    HostSlice { address: address.expose_provenance(), count, shape: Shape::BYTE }
}

// SAFETY: `links` gives its one pointer, which leads to plain bytes.
unsafe impl Map<Composite<()>> for String {
    const IS_DEEP: bool = true;
    fn links(&self, links: &mut Links) {
        unsafe fn retarget(slot: *mut u8, address: Address) {
            let slot = slot.cast::<String>();
            // SAFETY: the caller passes a copy of a `String`. No kernel can grow or drop the new one.
            unsafe {
                slot.write(String::from_raw_parts(
                    address as *mut u8,
                    String::len(&*slot),
                    String::len(&*slot),
                ))
            }
        }
        links.push(self, text(self.as_ptr(), self.len()), PointerKind::Owning, retarget);
    }
}

// SAFETY: its one pointer is given, and is laid out as a slice's.
unsafe impl Map<Composite<()>> for &str {
    const IS_DEEP: bool = true;
    fn links(&self, links: &mut Links) {
        links.push(self, text(self.as_ptr(), self.len()), PointerKind::Shared, retarget_pointer::<[u8]>);
    }
}
