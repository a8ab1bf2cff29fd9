//! What a method does to its receiver, as far as its name tells. A wrong guess is a type error, never a race.

use super::Effect;
use crate::syntax::is_among;
use syn::Ident;

pub const MEASURES: &str = "len is_empty shape origin dim raw_dim nrows ncols ndim";
/// Those of ndarray's that a header can iterate over, besides `iter` and `iter_mut`.
pub const ARRAY_METHODS: &str = "outer_iter outer_iter_mut axis_iter axis_iter_mut rows rows_mut columns columns_mut \
    lanes lanes_mut";
/// Those of integers that indices often have.
pub const ARITHMETIC: &str = "min max div_ceil pow next_multiple_of saturating_sub";
/// The query routines that may answer otherwise in a parallel loop than just before it.
pub const THREAD_QUERIES: &str = "thread_num num_threads level is_initial_device";
/// The others.
pub const TEAM_QUERIES: &str = "team_num num_teams thread_limit";
pub const SCATTERS: &str = "scatter gather as_mut_ptr";
/// Those that change a length.
pub const RESIZERS: &str =
    "push push_back push_str pop insert remove truncate resize extend extend_from_slice append";
const WRITERS: &str = "fill fill_with swap reverse rotate_left rotate_right copy_from_slice clone_from_slice \
    copy_within copy_from clone_from swap_with_slice push pop clear insert remove truncate resize extend retain scatter \
    as_atomic";
const READERS: &str = "iter get first last contains chunks chunks_exact windows split_at to_vec clone as_ptr \
    as_slice as_ref binary_search get_unchecked slice view gather update_to update_from min max abs sqrt exp ln \
    pow powi mul_add";

pub fn effect_of(method: &Ident, is_statement: bool) -> Effect {
    let name = method.to_string();
    if is_among(method, WRITERS)
        || name.contains("_mut")
        || name.ends_with("_assign")
        || name.starts_with("sort")
        || name.starts_with("select_nth")
    {
        Effect::Write
    } else if is_among(method, READERS) || is_among(method, MEASURES) {
        Effect::Read
    } else if is_statement {
        Effect::Likely
    } else {
        Effect::Unknown
    }
}
