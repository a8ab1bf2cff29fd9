//! The methods that a loop may call on all of a variable that it writes, besides `len`: those that use no element.

#![allow(non_camel_case_types, reason = "each type has the name of its method")]

/// The method `M`, on a proxy's [storage](super::raw::Elements::storage).
#[diagnostic::on_unimplemented(
    message = "other iterations are writing this variable, so this one cannot call a method on all of it",
    label = "only a tile or an ndarray can give its shape here: index it, or call the method before the loop"
)]
pub trait Measure<M> {
    /// What the method returns.
    type Output<'a>
    where
        Self: 'a;
    /// Calls it.
    fn measure(&self) -> Self::Output<'_>;
}

macro_rules! methods {
    ($($name:ident)*) => {$(
        #[doc = concat!("`", stringify!($name), "()`")]
        pub enum $name {}
    )*};
}
methods!(shape origin dim raw_dim ndim nrows ncols);
