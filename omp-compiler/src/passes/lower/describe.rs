//! Reads what a kernel's markers say of it, and makes its entry function a PTX kernel.

use crate::{
    analysis::{calls::user_span, memory},
    diagnostic::{Diagnostic, Span},
    llvm::{Attribute, Convention, Module, Position, Value},
    settings::parse_arch,
    symbol,
};
use omp_abi::{Arch, MAX_THREADS, Mode, Site, symbol};
use std::mem::offset_of;

/// A function that calls this is a kernel.
const MARKER: &str = symbol!(kernel);
const LAUNCH_BOUNDS: &str = symbol!(launch_bounds);
const CLUSTER: &str = symbol!(cluster);
const ARCH: &str = symbol!(arch);

#[derive(Clone, Debug)]
pub struct Description {
    pub id: u128,
    /// The function that holds the directive, with its generic arguments.
    pub name: String,
    /// The entry point's name in the PTX, which profilers show.
    pub symbol: String,
    /// The kernel's directive.
    pub site: Span,
    pub mode: Mode,
    pub argument_bytes: u64,
    pub argument_align: u64,
    pub max_threads: Option<u64>,
    /// The one architecture that the kernel is written for.
    pub arch: Option<Arch>,
}

impl Description {
    pub fn kernel(&self, module: &Module<'_>) -> Value {
        module.function(&self.symbol).expect("a kernel is never removed")
    }
}

/// Comes before inlining, which would take minutes over the host's runtime.
pub fn refuse_nesting(module: &Module<'_>, entry: &str) -> Result<(), Diagnostic> {
    if module.calls_to(MARKER).len() > 1 {
        // The other region may be only for when the code runs on the host.
        module.run_neutral("function(sroa,simplifycfg),ipsccp,function(simplifycfg),globaldce");
    }
    let (own, nested): (Vec<_>, _) =
        module.calls_to(MARKER).into_iter().partition(|call| call.function().name() == entry);
    let Some(&inner) = nested.first() else { return Ok(()) };
    let site = |marker| site(module, marker).expect("omp-device passes constants to its marker");
    let Span { file, line, column } = site(inner);
    Err(Diagnostic::error("a kernel cannot start a target region")
        .at(Some(site(own[0])))
        .note(format!("this kernel reaches the region at {file}:{line}:{column}"))
        .help("move that region's body to a plain function, and call it from both"))
}

pub fn run(module: &Module<'_>, entry: &str) -> Result<Description, Diagnostic> {
    let kernel = module.function(entry).expect("a kernel is never removed");
    let marker = module.calls_to(MARKER)[0];
    let mut description = read(module, marker).expect("omp-device passes constants to its marker");
    let at = |error: Diagnostic, call| error.at(user_span(call)).at(Some(description.site.clone()));
    marker.erase();

    for call in module.calls_to(LAUNCH_BOUNDS) {
        let (Some(threads), Some(teams)) = (call.operand(0).as_u64(), call.operand(1).as_u64()) else {
            return Err(at(Diagnostic::error("launch bounds must be constants"), call));
        };
        if !(1..=MAX_THREADS.into()).contains(&threads) {
            let message = format!("a team has 1 to {MAX_THREADS} threads, not {threads}");
            return Err(at(Diagnostic::error(message), call));
        }
        description.max_threads = Some(threads);
        if teams != 0 {
            require_resident_teams(kernel, teams);
        }
        call.erase();
    }
    for call in module.calls_to(ARCH) {
        let name =
            call.operand(1).as_u64().and_then(|len| memory::constant_str(module, call.operand(0), len));
        let name =
            name.ok_or_else(|| at(Diagnostic::error("the name in `arch` must be a constant"), call))?;
        let arch = parse_arch(&name, "`arch`").map_err(|error| at(error, call))?;
        if let Some(other) = description.arch.replace(arch).filter(|&other| other != arch) {
            let message = format!("this kernel is for both {} and {}", other.name, arch.name);
            return Err(at(Diagnostic::error(message), call));
        }
        call.erase();
    }
    for call in module.calls_to(CLUSTER) {
        let Some(teams @ 1..=8) = call.operand(0).as_u64() else {
            return Err(at(Diagnostic::error("the size of a cluster must be a constant from 1 to 8"), call));
        };
        if !description.arch.is_some_and(Arch::has_clusters) {
            return Err(at(Diagnostic::error("clusters need `arch(sm_90)` or later"), call));
        }
        kernel.add_text_attribute("nvvm.cluster_dim", teams);
        call.erase();
    }

    kernel.set_name(&description.symbol);
    kernel.set_convention(Convention::PtxKernel);
    // As a grid constant the argument is read in place. Otherwise taking its address would copy it to each
    // thread's stack.
    for attribute in [
        Attribute::Typed("byval", module.context.int(8).array(description.argument_bytes)),
        Attribute::Number("align", description.argument_align),
        Attribute::Text("nvvm.grid_constant", ""),
        Attribute::Flag("noalias"),
    ] {
        kernel.add_attribute(Position::Parameter(0), attribute);
    }
    Ok(description)
}

/// Has ptxas leave registers for a team of this size.
pub fn limit_threads(kernel: Value, threads: u64) {
    kernel.add_text_attribute("nvvm.maxntid", threads);
}

/// Has ptxas use few enough registers that a multiprocessor can hold so many thread blocks at once.
pub fn require_resident_teams(kernel: Value, teams: u64) {
    kernel.add_text_attribute("nvvm.minctasm", teams);
}

/// The kernel's mode, which is a constant even before inlining.
pub fn mode(marker: Value) -> Mode {
    if marker.operand(4).as_u64() == Some(Mode::Spmd as u64) { Mode::Spmd } else { Mode::Generic }
}

fn site(module: &Module<'_>, marker: Value) -> Option<Span> {
    let site = marker.operand(3);
    let integer = |offset: usize, size| memory::constant_integer(module, site, offset as u64, size);
    let file = memory::stored_word(module, site, offset_of!(Site, file) as u64, marker)?;
    Some(Span {
        file: memory::constant_str(module, file, integer(offset_of!(Site, file) + 8, 8)?)?,
        line: integer(offset_of!(Site, line), 4)? as u32,
        column: integer(offset_of!(Site, column), 4)? as u32,
    })
}

fn read(module: &Module<'_>, marker: Value) -> Option<Description> {
    let [id, name, name_len, _, _, bytes, align] = marker.arguments()[..] else { return None };
    let name = memory::constant_str(module, name, name_len.as_u64()?)?.replace("::{{closure}}", "");
    // `#[target]` puts the body in an inner function of the same name.
    let mut path: Vec<_> = name.split("::").collect();
    path.dedup_by(|inner, outer| (inner.split('<').next() == Some(outer)).then(|| *outer = inner).is_some());
    let name = path.join("::");
    let site = site(module, marker)?;
    Some(Description {
        id: id.as_u128()?,
        symbol: format!("{}_l{}", symbol::identifier(&name), site.line),
        name,
        site,
        mode: mode(marker),
        argument_bytes: bytes.as_u64()?,
        argument_align: align.as_u64()?,
        max_threads: None,
        arch: None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{self, assert_holds};

    fn kernel(body: &str) -> Module<'static> {
        testing::parse(&format!(
            r#"@name = constant [26 x i8] c"app::add<f32>::{{{{closure}}}}"
               @file = constant [4 x i8] c"a.rs"
               @arch = constant [6 x i8] c"sm_90a"
               @site = constant <{{ ptr, [16 x i8] }}> <{{ ptr @file, [16 x i8] c"\04\00\00\00\00\00\00\00\07\00\00\00\05\00\00\00" }}>
               declare void @__omp_kernel(i128, ptr, i64, ptr, i32, i64, i64)
               declare void @__omp_launch_bounds(i32, i32)
               declare void @__omp_cluster(i32)
               declare void @__omp_arch(ptr, i64)
               define void @entry(ptr %a) {{
                 call void @__omp_kernel(i128 -2, ptr @name, i64 26, ptr @site, i32 1, i64 64, i64 32)
                 {body}
                 ret void
               }}"#
        ))
    }

    #[test]
    fn markers_become_a_description_and_directives() {
        let module =
            kernel("call void @__omp_launch_bounds(i32 256, i32 2)  call void @__omp_arch(ptr @arch, i64 6)");
        let it = run(&module, "entry").unwrap();
        limit_threads(it.kernel(&module), 256);
        assert_eq!((it.id, it.mode, it.max_threads), (u128::MAX - 1, Mode::Generic, Some(256)));
        assert_eq!(
            (it.site, it.arch.unwrap().name),
            (Span { file: "a.rs".into(), line: 7, column: 5 }, "sm_90a")
        );
        assert_holds!(
            testing::ptx(&module),
            ".entry app_add_f32_l7",
            ".align 32 .b8 app_add_f32_l7_param_0[64]",
            ".maxntid 256",
            ".minnctapersm 2"
        );
    }

    #[test]
    fn clusters_need_an_architecture_that_has_them() {
        let cluster = "call void @__omp_cluster(i32 2)";
        assert_eq!(
            run(&kernel(cluster), "entry").unwrap_err().message,
            "clusters need `arch(sm_90)` or later"
        );
        let module = kernel(&format!("call void @__omp_arch(ptr @arch, i64 6)  {cluster}"));
        let machine = crate::target::nvptx_machine(run(&module, "entry").unwrap().arch.unwrap());
        let ptx = machine.emit(&module, crate::llvm::Output::Assembly).unwrap();
        assert_holds!(String::from_utf8(ptx).unwrap(), ".reqnctapercluster 2");
    }

    #[test]
    fn bad_bounds_are_refused() {
        let message = |body| run(&kernel(body), "entry").unwrap_err().message;
        assert_eq!(
            message("call void @__omp_launch_bounds(i32 2000, i32 0)"),
            "a team has 1 to 1024 threads, not 2000"
        );
        assert_eq!(
            message("%n = load i32, ptr %a  call void @__omp_launch_bounds(i32 %n, i32 0)"),
            "launch bounds must be constants"
        );
    }
}
