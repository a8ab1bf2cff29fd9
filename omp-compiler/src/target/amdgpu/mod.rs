//! AMD's GPUs. What a wave changes in the program's logic comes in with the primitives; the rest is done here.

mod descriptor;
mod registers;

use super::{Linker, Lowering, Target, outline_nvvm};
use crate::{
    diagnostic::{Context, Diagnostic},
    llvm::{
        Attribute, Builder, Convention, Linkage, Machine, Module, Opcode, Output, Position, Space, Value,
    },
    passes::{
        finish::stack::Stack,
        lower::{
            describe::Description,
            primitives,
            team_memory::{self, TeamBytes},
        },
    },
};
use descriptor::Descriptor;
use omp_abi::{MAX_THREADS, Mode, image::Variant};

pub struct Amdgpu<'a> {
    /// Such as `gfx942`.
    pub processor: &'a str,
    /// In a wave.
    pub lanes: u32,
    pub linker: &'a Linker,
}

impl Amdgpu<'_> {
    fn machine(&self) -> Machine {
        Machine::new("amdgcn-amd-amdhsa", self.processor, &format!("+wavefrontsize{}", self.lanes))
            .expect("AMDGPU is initialised")
    }

    /// The threads in front of the team: a generic kernel's main thread has a wave of its own.
    fn main_wave(&self, mode: Mode) -> u32 {
        if mode == Mode::Generic { self.lanes } else { 0 }
    }
}

impl Target for Amdgpu<'_> {
    fn lowering(&self, mode: Mode) -> Lowering {
        let numbers = [("$WAVE", self.lanes as usize), ("$MAIN_WAVE", self.main_wave(mode) as usize)];
        // The main thread's wave is no part of the team, so the team cannot run its code.
        Lowering {
            primitives: primitives::substitute(include_str!("primitives.ll"), &numbers),
            can_spmdize: false,
        }
    }

    fn translate(&self, module: &Module<'_>, description: &Description, _: Variant) -> TeamBytes {
        let team = team_memory::place(module, team_memory::MAX_STATIC_BYTES);
        let machine = self.machine();
        module.retarget(&machine);
        // They must name a local itself, and not a cast of it.
        module.instructions().into_iter().filter(|it| it.is_lifetime_marker()).for_each(Value::erase);
        module.instructions().into_iter().for_each(|instruction| translate_instruction(module, instruction));
        outline_nvvm(module, "v");
        move_constants(module);
        wrap(module, description, self.main_wave(description.mode));
        primitives::link_inlined(module, &self.lowering(description.mode).primitives);
        module.run(&machine, "default<O2>");
        registers::run(module, description.kernel(module));
        team
    }

    fn emit(
        &self,
        module: &Module<'_>,
        description: &Description,
        team: &mut TeamBytes,
        _: &mut Stack,
    ) -> Result<Vec<u8>, Diagnostic> {
        let object = self
            .machine()
            .emit(module, Output::Object)
            .context(format_args!("cannot generate code for {}", self.processor))?;
        let code = self.linker.link(&object, &["--no-undefined"])?;
        let descriptor = Descriptor::read(&code, &description.symbol).expect("a kernel has a descriptor");
        assert!(
            descriptor.lanes == self.lanes
                && u64::from(descriptor.argument_bytes) >= description.argument_bytes
        );
        team.total = team.dynamic + u64::from(descriptor.team_bytes);
        Ok(code)
    }
}

fn move_constants(module: &Module<'_>) {
    for variable in
        module.variables().into_iter().filter(|it| it.ty() == module.context.pointer(Space::Generic))
    {
        let value = variable.initializer().expect("validation leaves only constants");
        let moved = module.add_constant(&variable.name(), value, Space::Global);
        moved.set_alignment(variable.alignment());
        variable.replace(moved.to_generic());
    }
}

fn translate_instruction(module: &Module<'_>, instruction: Value) {
    let builder = || Builder::before(module, instruction);
    if instruction.is(Opcode::Alloca) {
        // The data layout now puts it in private memory.
        let count = instruction.operand(0).as_u64().expect("Rust's locals have fixed sizes");
        let local = builder().alloca(instruction.allocated_type().array(count));
        local.set_alignment(instruction.alignment());
        instruction.replace(builder().cast(Opcode::AddrSpaceCast, local, instruction.ty()));
    } else if instruction.ordering().is_some() {
        instruction.set_sync_scope("agent");
    }
}

/// Makes the kernel a plain function, called by a new one that finds its argument in the constant space.
fn wrap(module: &Module<'_>, description: &Description, main_wave: u32) {
    let context = module.context;
    let body = description.kernel(module);
    body.set_name("body");
    body.set_linkage(Linkage::Internal);
    body.set_convention(Convention::C);
    body.remove_parameter_attribute(0, "byval");
    body.force_inline();

    let kernel =
        module.declare(&description.symbol, context.void().function(&[context.pointer(Space::Constant)]));
    kernel.set_convention(Convention::AmdKernel);
    kernel.add_attribute(
        Position::Parameter(0),
        Attribute::Typed("byref", context.int(8).array(description.argument_bytes)),
    );
    kernel.add_attribute(Position::Parameter(0), Attribute::Number("align", description.argument_align));
    let threads =
        description.max_threads.map_or(MAX_THREADS, |threads| (threads as u32 + main_wave).min(MAX_THREADS));
    kernel.add_text_attribute("amdgpu-flat-work-group-size", format!("1,{threads}"));
    kernel.add_flag("convergent");
    let builder = Builder::at_end(module, kernel.append_block());
    let argument = builder.cast(Opcode::AddrSpaceCast, kernel.parameter(0), context.pointer(Space::Generic));
    builder.call_value(body, context.void(), &[argument]);
    builder.ret_void();
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{self, assert_holds};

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
        let linker = Linker { lld: "unused".into(), folder: "unused".into() };
        let target = Amdgpu { processor: "gfx942", lanes: 64, linker: &linker };
        primitives::run(&module, &target.lowering(Mode::Generic).primitives);
        target.translate(
            &module,
            &Description { max_threads: Some(128), mode: Mode::Generic, ..testing::description() },
            Variant::Plain,
        );
        let machine = target.machine();
        testing::text(&module);
        let assembly = String::from_utf8(machine.emit(&module, Output::Assembly).unwrap()).unwrap();
        assert_holds!(assembly, "s_barrier", "global_atomic_add", ".max_flat_workgroup_size: 192", ".amdhsa_code_object_version 5", not "s_swappc");
    }
}
