//! Kernels that hold every operation, alone and in pairs, and every narrow or unaligned load and store.

use crate::{
    number::Number,
    operation::{self, Operation},
};
use std::{collections::BTreeSet, fmt::Write, ops::Range};

/// As in the test's `ROWS`.
const ROWS: usize = 64;

/// `second(first(a, b), c)`, between a load and a store with these alignments.
#[derive(Clone, Copy)]
struct Row {
    load: u32,
    first: usize,
    second: Option<usize>,
    store: u32,
}

/// `percent` chooses a part of the kernels, spread evenly over them.
pub fn tests(percent: Range<u64>) -> String {
    let operations = Number::ALL.map(operation::of);
    let table = |ty| Number::ALL.iter().position(|&it| it == ty).expect("it is a number");
    let mut used = BTreeSet::new();
    let mut text = String::new();
    let mut count = 0_u64;
    for (ty, firsts) in Number::ALL.into_iter().zip(&operations) {
        for (number, rows) in
            rows(ty, firsts, |result| operations[table(result)].len()).chunks(ROWS).enumerate()
        {
            count += 1;
            if !percent.contains(&(count * 37 % 100)) {
                continue;
            }
            let (mut body, mut list) = (String::new(), String::new());
            for (index, &Row { load, first, second, store }) in rows.iter().enumerate() {
                let middle = firsts[first].result;
                used.insert((table(ty), first));
                used.extend(second.map(|second| (table(middle), second)));
                let mut value = format!("{ty}_{first}(at.load::<_, {load}>(0), at.load::<_, {load}>(1))");
                if let Some(second) = second {
                    value = format!("{middle}_{second}({value}, at.load::<_, 16>(table::<{middle}>()))");
                }
                _ = writeln!(body, "    at.step(); at.store::<_, {store}>({index}, {value});");
                let second = second.map_or("None".into(), |second| {
                    format!("Some(&{}_{second})", middle.to_string().to_uppercase())
                });
                _ = writeln!(
                    list,
                    "    ({load}, &{}_{first}, {second}, {store}),",
                    ty.to_string().to_uppercase()
                );
            }
            _ = writeln!(
                text,
                "#[inline(always)] fn rows_{ty}_{number}(mut at: Cursor<'_>) {{\n{body}}}\n\
                 sweep!({ty}_sweep_{number}, {ty}, rows_{ty}_{number}, [\n{list}]);"
            );
        }
    }
    for (table, index) in used {
        let (ty, Operation { code, result, exactness }) = (Number::ALL[table], &operations[table][index]);
        let name = format!("{ty}_{index}");
        _ = writeln!(
            text,
            "operation!({name}, {}, {exactness:?}, |a: {ty}, b| -> {result} {{ {code} }});",
            name.to_uppercase()
        );
    }
    text
}

fn rows(ty: Number, firsts: &[Operation], count: impl Fn(Number) -> usize) -> Vec<Row> {
    let below = |ty: Number| [1, 2, 4].into_iter().filter(move |&align| 8 * align < ty.bits());
    let mut rows = Vec::new();
    for (first, operation) in firsts.iter().enumerate() {
        let alone = Row { load: 16, first, second: None, store: 16 };
        rows.push(alone);
        rows.extend(below(ty).map(|load| Row { load, ..alone }));
        rows.extend(below(operation.result).map(|store| Row { store, ..alone }));
        // LLVM splits an operation on 128 bits into those on 64 before the GPU sees it.
        if ty.bits().max(operation.result.bits()) < 128 {
            rows.extend((0..count(operation.result)).map(|second| Row { second: Some(second), ..alone }));
        }
    }
    rows
}
