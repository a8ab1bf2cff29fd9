//! Lists the kernels in a binary.

use anyhow::{Context, Result, bail, ensure};
use object::{Object, ObjectSection};
use omp_abi::{
    Mode,
    image::{self, Kernel, Variant, Workers},
};
use std::{
    ffi::CStr,
    fs,
    io::{self, Write},
    path::Path,
};

/// One kernel, in each form and for each architecture that it was built for.
type Variants<'a> = &'a [Kernel<'a>];

fn table(kernels: &[(usize, Variants)]) -> String {
    let heading =
        ["", "Kernel", "Source", "Mode", "Architectures", "Team memory", "Stack", "Block"].map(String::from);
    let row = |&(number, variants): &(usize, Variants)| {
        let plain = || variants.iter().filter(|it| it.variant == Variant::Plain);
        let blocks =
            variants.iter().filter(|it| it.arch == variants[0].arch).filter_map(|it| match it.variant {
                Variant::Jammed([rows, columns]) => Some(format!("{rows}x{columns}")),
                _ => None,
            });
        let (first, archs) = (&variants[0], Vec::from_iter(plain().map(|variant| variant.arch)));
        let most = |bytes: fn(&Kernel) -> u32| plain().map(bytes).max().unwrap_or(0).to_string();
        [
            number.to_string(),
            first.name.into(),
            first.place.into(),
            match first.mode {
                Mode::Generic if variants.iter().any(|it| it.workers == Workers::RunAlong) => {
                    "generic, run as SPMD".into()
                }
                mode => mode.to_string(),
            },
            archs.join(","),
            most(|it| it.team_bytes),
            most(|it| it.stack_bytes),
            Vec::from_iter(blocks).join(","),
        ]
    };
    let rows = Vec::from_iter([heading].into_iter().chain(kernels.iter().map(row)));
    let widths: [usize; 8] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let line = |row: &[String; 8]| {
        let cells = row.iter().zip(widths).map(|(cell, width)| format!("{cell:<width$}  "));
        format!("{}\n", String::from_iter(cells).trim_end())
    };
    rows.iter().map(line).collect()
}

fn ptx(kernels: &[(usize, Variants)], wanted: &str) -> Result<String> {
    let wanted = wanted.trim().to_lowercase();
    let is_named = |&&(number, variants): &&(usize, Variants)| {
        let (name, place) = (variants[0].name.to_lowercase(), variants[0].place.to_lowercase());
        let line = place.rsplit_once(':').map_or("", |(line, _)| line);
        let is_tail =
            |text: &str, separator: &str| text == wanted || text.ends_with(&format!("{separator}{wanted}"));
        number.to_string() == wanted
            || [&name, name.split('<').next().unwrap_or_default()].iter().any(|name| is_tail(name, "::"))
            || [&place, line].iter().any(|place| is_tail(place, "/"))
    };
    let variants = match &Vec::from_iter(kernels.iter().filter(is_named).copied())[..] {
        [] => bail!("there is no kernel `{wanted}`; choose one by its number:\n{}", table(kernels)),
        [(_, variants)] => *variants,
        several => bail!("`{wanted}` could be any of these; choose one by its number:\n{}", table(several)),
    };
    let texts = Vec::from_iter(variants.iter().filter_map(Kernel::ptx).map(CStr::to_string_lossy));
    ensure!(!texts.is_empty(), "`{wanted}` was built only for AMD GPUs, whose code is not PTX");
    Ok(texts.join("\n"))
}

pub fn run(binary: &Path, wanted: Option<&String>) -> Result<()> {
    let name = binary.display();
    let bytes = fs::read(binary).with_context(|| format!("cannot read {name}"))?;
    let file =
        object::File::parse(&*bytes).with_context(|| format!("{name} is not a Linux program or library"))?;
    let section = file.section_by_name(image::SECTION).map_or(Ok(&[][..]), |section| section.data())?;
    let mut all = image::decode(section)
        .with_context(|| format!("{name} was built with another version of omp-offload"))?;
    ensure!(!all.is_empty(), "{name} holds no GPU code: if it has regions, `cargo omp doctor` says why");

    let line = |kernel: &Kernel| kernel.place.rsplit(':').nth(1).and_then(|line| line.parse::<u32>().ok());
    all.sort_by_key(|kernel| (kernel.place.split(':').next(), line(kernel), kernel.name, kernel.id));
    let kernels = Vec::from_iter((1..).zip(all.chunk_by(|a, b| a.id == b.id)));
    let text = wanted.map_or_else(|| Ok(table(&kernels)), |wanted| ptx(&kernels, wanted))?;
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kernel_has_one_row_that_lists_each_block_once() {
        let kernel = |arch, variant| Kernel {
            id: 0,
            name: "gemm",
            place: "gemm.rs:1:1",
            symbol: c"gemm",
            arch,
            variant,
            mode: Mode::Spmd,
            workers: Workers::RunAlong,
            argument_bytes: 0,
            argument_align: 8,
            max_threads: None,
            team_bytes: 0,
            dynamic_team_bytes: 0,
            team_scratch_bytes: 0,
            stack_bytes: 0,
            batch: 1,
            prints: false,
            code: &[],
        };
        let variants = [Variant::Plain, Variant::Jammed([8, 4]), Variant::Jammed([4, 2])];
        let all = ["sm_70", "sm_90"].map(|arch| variants.map(|variant| kernel(arch, variant)));
        let text = table(&[(1, all.as_flattened())]);
        let row = Vec::from_iter(text.lines().skip(1).flat_map(str::split_whitespace));
        assert_eq!(row[4..], ["sm_70,sm_90", "0", "0", "8x4,4x2"]);
    }
}
