//! Reads the sizes of a kernel's parameters from PTX text.

/// The text without its comments.
fn uncommented(ptx: &str) -> String {
    let (mut text, mut rest) = (String::new(), ptx);
    while let Some(at) = ["//", "/*"].into_iter().filter_map(|opening| rest.find(opening)).min() {
        let closing = if rest[at..].starts_with("//") { "\n" } else { "*/" };
        text.extend([&rest[..at], " "]);
        rest = rest[at + 2..].split_once(closing).map_or("", |(_, after)| after);
    }
    text + rest
}

/// Such as `.param .align 8 .b8 value[16]` or `.param .u64 .ptr .global .align 4 data`.
fn size(parameter: &str) -> Option<usize> {
    let bits = |word: &str| {
        word.strip_prefix(['b', 's', 'u', 'f'])?.split_whitespace().next()?.parse::<usize>().ok()
    };
    let count = parameter
        .split_once('[')
        .map_or(Some(1), |(_, count)| count.trim_end().strip_suffix(']')?.trim().parse().ok())?;
    Some(parameter.split('.').skip(1).find_map(bits)? / 8 * count)
}

/// Each kernel's name, and the sizes of its parameters unless one cannot be read.
pub(super) fn entries(ptx: &str) -> Vec<(String, Option<Vec<usize>>)> {
    let entry = |text: &str| {
        let head = text.split('{').next().unwrap_or_default();
        let (before, rest) = head.split_once('(').unwrap_or((head, ""));
        let name = before.split_whitespace().next().unwrap_or_default();
        let list = rest.split_once(')').map_or("", |(list, _)| list);
        (name.to_owned(), list.split(',').filter(|it| !it.trim().is_empty()).map(size).collect())
    };
    uncommented(ptx).split(".entry").skip(1).map(entry).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scalars_pointers_and_aggregates_have_their_sizes() {
        let ptx = "// .entry commented(.param .u8 x)\n.visible .entry add(\n\t.param .u64 .ptr .global .align 4 add_param_0, /* a, b */\n\
            .param .f32 s8,\n.param .align 8 .b8 pair[ 16 ], .param.u16 last\n)\n.maxntid 64, 1, 1\n{ ret; }\n\
            .entry bare { call f, (x); }\n.entry none()\n{}\n.entry odd(.param .texref t) {}";
        let expected =
            [("add", Some(vec![8, 4, 16, 2])), ("bare", Some(vec![])), ("none", Some(vec![])), ("odd", None)];
        assert_eq!(entries(ptx), expected.map(|(name, sizes)| (name.to_owned(), sizes)));
    }
}
