//! Moves a finished kernel from NVPTX to AMDGPU.
//!
//! The other passes know one target, in which locals and constants have generic addresses and the hardware has
//! NVVM's names. What a wave changes in the program's logic comes in with the primitives; the rest is done here.

pub mod code_object;

use crate::{
    llvm::{Attribute, Builder, Convention, Linkage, Machine, Module, Opcode, Position, Space, Value},
    passes::{
        generic::state_machine::PINNED_THREAD_ID,
        lower::{describe::Description, primitives},
    },
};
use omp_abi::{MAX_THREADS, Mode};

/// How a kernel's threads make up waves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Waves {
    pub lanes: u32,
    pub mode: Mode,
}

impl Waves {
    /// The threads in front of the team: a generic kernel's main thread has a wave of its own.
    pub fn aside(self) -> u32 {
        if self.mode == Mode::Generic { self.lanes } else { 0 }
    }

    /// The bodies that replace NVIDIA's.
    pub fn source(self) -> String {
        include_str!("primitives.ll")
            .replace("$WAVE", &self.lanes.to_string())
            .replace("$ASIDE", &self.aside().to_string())
    }
}

pub fn run(module: &Module<'_>, description: &Description, waves: Waves, machine: &Machine) {
    module.retarget(machine);
    // They must name a local itself, and not a cast of it.
    module.instructions().into_iter().filter(|it| it.is_lifetime_marker()).for_each(Value::erase);
    for instruction in module.instructions() {
        translate(module, instruction);
    }
    for function in module.functions() {
        if let Some(name) = function.name().strip_prefix("llvm.nvvm.") {
            function.replace(module.declare(&format!("__omp_amd.{name}"), function.value_type()));
        }
    }
    for variable in
        module.variables().into_iter().filter(|it| it.ty() == module.context.pointer(Space::Generic))
    {
        let moved = module.add_variable(&variable.name(), variable.value_type(), Space::Global);
        moved.make_constant(variable.initializer().expect("validation leaves only constants"));
        moved.set_linkage(Linkage::Internal);
        moved.set_alignment(variable.alignment());
        variable.replace(moved.to_generic());
    }
    wrap(module, description, waves);
    primitives::link_inlined(module, &waves.source());
    module.run(machine, "default<O2>");
}

fn translate(module: &Module<'_>, instruction: Value) {
    let builder = || Builder::before(module, instruction);
    if instruction.is(Opcode::Alloca) {
        // The data layout now puts it in private memory.
        let count = instruction.operand(0).as_u64().expect("Rust's locals have fixed sizes");
        let local = builder().alloca(instruction.allocated_type().array(count));
        local.set_alignment(instruction.alignment());
        instruction.replace(builder().cast(Opcode::AddrSpaceCast, local, instruction.ty()));
    } else if instruction.ordering().is_some() {
        instruction.set_sync_scope("agent");
    } else if let Some((template, constraints)) = instruction.callee().and_then(Value::as_asm) {
        instruction.replace(if template == PINNED_THREAD_ID {
            builder().call("llvm.nvvm.read.ptx.sreg.tid.x", instruction.ty(), &[])
        } else {
            // The only other assembly has no instructions.
            builder().asm("", &constraints.replace("l,", "v,"), instruction.ty(), &instruction.arguments())
        });
    }
}

/// Makes the kernel a plain function, called by a new one that finds its argument in the constant space.
fn wrap(module: &Module<'_>, description: &Description, waves: Waves) {
    let (context, body) = (module.context, description.kernel(module));
    body.set_name("body");
    body.set_linkage(Linkage::Internal);
    body.set_convention(Convention::C);
    body.remove_parameter_attribute(0, "byval");
    body.remove_attribute("noinline");
    body.add_flag("alwaysinline");

    let kernel =
        module.declare(&description.symbol, context.void().function(&[context.pointer(Space::Constant)]));
    kernel.set_convention(Convention::AmdKernel);
    kernel.add_attribute(
        Position::Parameter(0),
        Attribute::Typed("byref", context.int(8).array(description.argument_bytes)),
    );
    kernel.add_attribute(Position::Parameter(0), Attribute::Number("align", description.argument_align));
    let threads = description
        .max_threads
        .map_or(MAX_THREADS, |threads| (threads as u32 + waves.aside()).min(MAX_THREADS));
    kernel.add_attribute(
        Position::Function,
        Attribute::Text("amdgpu-flat-work-group-size", &format!("1,{threads}")),
    );
    kernel.add_flag("convergent");
    let builder = Builder::at_end(module, kernel.append_block());
    let argument = builder.cast(Opcode::AddrSpaceCast, kernel.parameter(0), context.pointer(Space::Generic));
    builder.call_value(body, context.void(), &[argument]);
    builder.leave();
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        llvm::Output,
        settings::Arch,
        testing::{self, assert_holds},
    };

    #[test]
    fn a_kernel_in_nvvms_terms_becomes_one_for_amd() {
        let module = testing::parse(
            r#"@table = internal constant [2 x ptr] [ptr @table.first, ptr null]  @table.first = internal constant i32 7
               declare i32 @__omp_thread_id()
               define ptx_kernel void @kernel(ptr byval([8 x i8]) %argument) {
                 %local = alloca i32
                 %out = load ptr, ptr %argument
                 %id = call i32 @__omp_thread_id()
                 call void asm sideeffect "", "l,l,~{memory}"(ptr %local, ptr @table)
                 call void @llvm.nvvm.barrier.cta.sync.all(i32 0)
                 atomicrmw add ptr %out, i32 %id syncscope("device") monotonic
                 ret void
               }"#,
        );
        let waves = Waves { lanes: 64, mode: Mode::Generic };
        primitives::run(&module, Some(waves));
        let machine = Arch::parse("gfx942", "a test").unwrap().machine();
        run(&module, &Description { max_threads: Some(128), ..testing::description() }, waves, &machine);
        testing::text(&module);
        let assembly = String::from_utf8(machine.emit(&module, Output::Assembly).unwrap()).unwrap();
        assert_holds!(assembly, "s_barrier", "global_atomic_add", ".max_flat_workgroup_size: 192", ".amdhsa_code_object_version 5", not "s_swappc");
    }
}
