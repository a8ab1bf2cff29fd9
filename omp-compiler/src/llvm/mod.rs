//! Thin wrappers over the toolchain's LLVM. No pass needs `unsafe` of its own.
//!
//! [`Value`], [`Block`] and [`Type`] are plain handles, as in LLVM's own API, and the passes keep its rule:
//! a handle is not used once its object is erased. Running LLVM's passes may erase anything, and linking
//! replaces declarations. LLVM runs in a process of its own, so a slip ends as a build error.

mod builder;
mod debug;
mod global;
mod instruction;
mod metadata;
mod module;
mod numbers;
mod sys;
mod target;
mod types;
mod value;

pub use builder::Builder;
pub use debug::{Frame, Location};
pub use global::{Attribute, Position};
pub use instruction::Block;
pub use metadata::Node;
pub use module::{Context, Module};
pub use numbers::{Convention, FastMath, IfNan, Kind, Linkage, Memory, Opcode, Ordering, Predicate};
pub use target::{Machine, Output, load, version};
pub use types::{Space, Type, TypeKind};
pub use value::Value;

use std::ffi::{CStr, CString, c_char};
use sys::{Ref, llvm};

fn c_string(text: &str) -> CString {
    CString::new(text).expect("names and options hold no NUL")
}

/// Copies bytes that LLVM owns.
fn copy_bytes(start: *const c_char, len: usize) -> Vec<u8> {
    if len == 0 {
        return Vec::new();
    }
    // SAFETY: LLVM has just returned this pointer with this length.
    unsafe { std::slice::from_raw_parts(start.cast(), len) }.to_vec()
}

fn copy_text(start: *const c_char, len: usize) -> String {
    String::from_utf8(copy_bytes(start, len))
        .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned())
}

/// Copies and frees a string that LLVM has allocated for us.
fn take_message(message: *mut c_char) -> String {
    // SAFETY: LLVM's messages end in a NUL.
    let text = copy_text(message, unsafe { CStr::from_ptr(message) }.count_bytes());
    llvm!(DisposeMessage(message));
    text
}

fn take_buffer(buffer: Ref) -> Vec<u8> {
    let bytes = copy_bytes(llvm!(GetBufferStart(buffer)), llvm!(GetBufferSize(buffer)));
    llvm!(DisposeMemoryBuffer(buffer));
    bytes
}

/// The items of one of LLVM's lists, gathered first so that the caller may change the list.
fn list<T>(mut item: Ref, next: impl Fn(Ref) -> Ref, wrap: impl Fn(Ref) -> T) -> Vec<T> {
    let mut items = Vec::new();
    while !item.is_null() {
        items.push(wrap(item));
        item = next(item);
    }
    items
}
