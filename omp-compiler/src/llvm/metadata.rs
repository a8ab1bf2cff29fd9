//! Reads debug information. The C API has no getters for most of it, and the order of a node's operands changes
//! between versions, so this reads the fields by name from the text that LLVM prints.

use super::{
    Value,
    sys::{Ref, llvm},
    take_message,
};
use std::str::FromStr;

/// A node of debug information, such as a type or one of its members.
#[derive(Clone)]
pub struct Node {
    raw: Ref,
    context: Ref,
    /// How other nodes' fields refer to it.
    label: String,
    /// What follows the label.
    text: String,
}

impl Value {
    /// A function's debug information.
    pub fn subprogram(self) -> Option<Node> {
        let raw = llvm!(GetSubprogram(self.0));
        (!raw.is_null()).then(|| Node::new(llvm!(MetadataAsValue(self.context(), raw)), self.context()))
    }
}

impl Node {
    fn new(raw: Ref, context: Ref) -> Node {
        let printed = take_message(llvm!(PrintValueToString(raw)));
        let (label, text) = printed.split_once(" = ").unwrap_or((&printed, ""));
        Node { raw, context, label: label.into(), text: text.into() }
    }

    /// Tells it from the other nodes of its context.
    pub fn id(&self) -> usize {
        self.raw.addr()
    }

    fn operands(&self) -> impl Iterator<Item = Node> {
        let raws =
            (0..llvm!(GetNumOperands(self.raw)) as u32).map(|index| llvm!(GetOperand(self.raw, index)));
        raws.filter(|raw| !raw.is_null()).map(|raw| Node::new(raw, self.context))
    }

    /// A field as it is printed. A quote within a string is printed as `\22`, so quotes come in pairs.
    pub fn field(&self, key: &str) -> Option<&str> {
        let mut is_quoted = false;
        let fields = self.text.split_once('(')?.1.split(|c| {
            is_quoted ^= c == '"';
            !is_quoted && (c == ',' || c == ')')
        });
        { fields }.find_map(|field| field.trim_start().strip_prefix(key)?.strip_prefix(": "))
    }

    /// A field that is a number, with or without its type before it.
    pub fn number<N: FromStr>(&self, key: &str) -> Option<N> {
        self.field(key)?.rsplit(' ').next()?.parse().ok()
    }

    /// Its field `name`, or nothing.
    pub fn name(&self) -> String {
        let mut pieces = self.field("name").unwrap_or_default().trim_matches('"').split('\\');
        let mut bytes = Vec::from(pieces.next().unwrap_or_default());
        for (escape, rest) in pieces.filter_map(|piece| piece.split_at_checked(2)) {
            bytes.extend(u8::from_str_radix(escape, 16).into_iter().chain(rest.bytes()));
        }
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// A field that is another node.
    pub fn node(&self, key: &str) -> Option<Node> {
        let label = self.field(key)?;
        self.operands().find(|operand| operand.label == label)
    }

    /// A field that is a list of nodes.
    pub fn list(&self, key: &str) -> Vec<Node> {
        self.node(key).map(|list| list.operands().collect()).unwrap_or_default()
    }
}
