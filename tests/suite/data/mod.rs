//! How data reaches a device, and stays current there.

mod captures;
mod deep;
pub mod mapped;
mod model;
mod nowait;
mod scopes;
