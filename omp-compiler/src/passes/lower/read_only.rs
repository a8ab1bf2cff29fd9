//! Marks the loads from data that the kernel only reads. They may then pass stores, and use `ld.global.nc`.

use crate::{
    analysis::memory::{base_object, is_from_argument, origins, split_offset},
    llvm::{Module, Opcode, Value},
};
use std::collections::HashSet;

/// Says that its first argument points to data that the kernel only reads. It is believed only if that pointer and its
/// second argument, a witness, are both loaded from the kernel's argument.
pub const MARKER: &str = "__omp_read_only";

/// The fields of the kernel's argument that point to unchanging data.
pub struct ReadOnly {
    kernel: Value,
    offsets: HashSet<u64>,
}

impl ReadOnly {
    /// Removes the markers.
    pub fn read(module: &Module<'_>, kernel: Value) -> ReadOnly {
        let mut found = ReadOnly { kernel, offsets: HashSet::new() };
        for call in module.calls_to(MARKER) {
            if is_from_argument(kernel, call.operand(1)) {
                found.offsets.extend(found.field(module, call.operand(0)));
            }
            call.erase();
        }
        found
    }

    fn field(&self, module: &Module<'_>, pointer: Value) -> Option<u64> {
        let (base, offset) = pointer.is(Opcode::Load).then(|| split_offset(module, pointer.operand(0)))?;
        (base == self.kernel.parameter(0)).then_some(offset)
    }

    /// Whether `pointer` points into such data.
    pub fn holds(&self, module: &Module<'_>, pointer: Value) -> bool {
        origins(pointer)
            .into_iter()
            .all(|origin| self.field(module, origin).is_some_and(|it| self.offsets.contains(&it)))
    }

    pub fn mark(&self, module: &Module<'_>) {
        let pointers = self.kernel.instructions().into_iter().filter(|it| it.is(Opcode::Load));
        pointers.filter(|&pointer| self.holds(module, pointer)).for_each(mark_loads);
    }
}

/// Marks the loads from addresses that are derived from `root` and nothing else.
pub fn mark_loads(root: Value) {
    let mut derived = HashSet::from([root]);
    let mut queue = vec![root];
    while let Some(pointer) = queue.pop() {
        for user in pointer.users() {
            let is_derived = match user.opcode() {
                Some(Opcode::Gep | Opcode::AddrSpaceCast) => true,
                // A slice's iterator, which steps from its own last value.
                Some(Opcode::Phi) => user
                    .operands()
                    .into_iter()
                    .all(|from| derived.contains(&from) || base_object(from) == user),
                Some(Opcode::Load) if user.is_simple() => {
                    user.mark("invariant.load");
                    false
                }
                _ => false,
            };
            if is_derived && derived.insert(user) {
                queue.push(user);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing;

    fn cached_loads(witness: &str, start: &str) -> usize {
        let module = testing::parse(&format!(
            "declare void @__omp_read_only(ptr, ptr)
             define ptx_kernel void @kernel(ptr byval([16 x i8]) %argument, i1 %c) {{
               entry: %x = load ptr, ptr %argument
               %field = getelementptr i8, ptr %argument, i64 8
               %y = load ptr, ptr %field
               %either = select i1 %c, ptr %x, ptr %y
               call void @__omp_read_only(ptr %x, ptr {witness})
               br label %body
               body: %p = phi ptr [{start}, %entry], [%next, %body]
               %a = load i32, ptr %p  %b = load i32, ptr %y  %sum = add i32 %a, %b
               store i32 %sum, ptr %y
               %next = getelementptr i32, ptr %p, i64 1
               br label %body
             }}"
        ));
        ReadOnly::read(&module, module.function("kernel").unwrap()).mark(&module);
        testing::ptx(&module).matches("ld.global.nc").count()
    }

    #[test]
    fn only_loads_that_surely_read_the_marked_data_are_marked() {
        assert_eq!(cached_loads("%x", "%x"), 1);
        assert_eq!(cached_loads("%x", "%either"), 0);
        assert_eq!(cached_loads("null", "%x"), 0);
    }
}
