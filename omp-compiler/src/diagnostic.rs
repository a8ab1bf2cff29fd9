//! Errors in rustc's style, as text or as the JSON that cargo and editors read.

use crate::llvm::Frame;
use std::{
    fmt::{Display, Write},
    fs,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    Error,
    Warning,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Text,
    Json,
    /// JSON whose rendered text has terminal colours.
    ColouredJson,
}

/// A place in the source that a diagnostic points at.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Span {
    pub file: String,
    pub line: u32,
    pub column: u32,
}

impl From<&Frame> for Span {
    fn from(frame: &Frame) -> Span {
        Span { file: frame.file.clone(), line: frame.line, column: frame.column }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    pub level: Level,
    pub message: String,
    pub span: Option<Box<Span>>,
    /// `note` or `help`, and its text.
    pub children: Vec<(&'static str, String)>,
}

/// Turns any error into a diagnostic.
pub trait Context<T> {
    fn context(self, doing: impl Display) -> Result<T, Diagnostic>;
}

impl<T, E: Display> Context<T> for Result<T, E> {
    fn context(self, doing: impl Display) -> Result<T, Diagnostic> {
        self.map_err(|error| Diagnostic::error(format!("{doing}: {error}")))
    }
}

impl From<Diagnostic> for Vec<Diagnostic> {
    fn from(diagnostic: Diagnostic) -> Self {
        vec![diagnostic]
    }
}

/// The source line of a span, and the token on it.
#[derive(Default)]
struct Excerpt {
    line: String,
    /// In characters.
    width: usize,
    /// In the file.
    bytes: std::ops::Range<usize>,
}

impl Span {
    fn excerpt(&self) -> Option<Excerpt> {
        let source = fs::read_to_string(&self.file).ok()?;
        let before: usize =
            source.split_inclusive('\n').take(self.line.checked_sub(1)? as usize).map(str::len).sum();
        let line = source[before..].lines().next()?;
        let (start, first) = line.char_indices().nth(self.column.saturating_sub(1) as usize)?;
        let path = line[start..].split(|c: char| !c.is_alphanumeric() && !"_:!".contains(c)).next()?;
        let len = path.len().max(first.len_utf8());
        let width = line[start..][..len].chars().count();
        Some(Excerpt { line: line.into(), width, bytes: before + start..before + start + len })
    }

    /// The variable that the span's line declares, if that starts with a plain `let`.
    pub fn declared_name(&self) -> Option<String> {
        let line = self.excerpt()?.line;
        let pattern = line.trim_start().strip_prefix("let ")?.trim_start();
        let name = pattern.strip_prefix("mut ").unwrap_or(pattern).split([':', '=', ';']).next()?.trim();
        name.chars().all(|c| c.is_alphanumeric() || c == '_').then(|| name.to_owned())
    }

    /// The variable that starts at the span, with its fields but not a method that is called on it.
    pub fn variable(&self) -> Option<String> {
        let text: String =
            self.excerpt()?.line.chars().skip(self.column.saturating_sub(1) as usize).collect();
        let path =
            text.split(|c: char| !c.is_alphanumeric() && !"_.".contains(c)).next()?.split("..").next()?;
        let method = path.rfind('.').filter(|_| text[path.len()..].starts_with(['(', ':']));
        Some(path[..method.unwrap_or(path.len())].trim_end_matches('.').to_owned())
            .filter(|it| !it.is_empty())
    }

    fn json(&self) -> String {
        let Excerpt { line: text, width, bytes } = self.excerpt().unwrap_or_default();
        let (line, start) = (self.line, self.column.max(1) as usize);
        let end = start + width;
        format!(
            "{{\"file_name\":{},\"byte_start\":{},\"byte_end\":{},\"line_start\":{line},\"line_end\":{line},\
             \"column_start\":{start},\"column_end\":{end},\"is_primary\":true,\
             \"text\":[{{\"text\":{},\"highlight_start\":{start},\"highlight_end\":{end}}}],\"label\":null,\
             \"suggested_replacement\":null,\"suggestion_applicability\":null,\"expansion\":null}}",
            quote(&self.file),
            bytes.start,
            bytes.end,
            quote(&text),
        )
    }
}

impl Diagnostic {
    pub fn error(message: impl Into<String>) -> Diagnostic {
        Diagnostic { level: Level::Error, message: message.into(), span: None, children: Vec::new() }
    }

    /// Keeps the span that it has, if any.
    pub fn at(self, span: Option<Span>) -> Diagnostic {
        Diagnostic { span: self.span.or(span.map(Box::new)), ..self }
    }

    pub fn note(mut self, text: impl Into<String>) -> Diagnostic {
        self.children.push(("note", text.into()));
        self
    }

    pub fn help(mut self, text: impl Into<String>) -> Diagnostic {
        self.children.push(("help", text.into()));
        self
    }

    pub fn format(&self, format: Format) -> String {
        let rendered = self.render(format == Format::ColouredJson);
        if format == Format::Text {
            return rendered;
        }
        let child = |(level, text): &(&str, String)| {
            let rest = "\"code\":null,\"spans\":[],\"children\":[],\"rendered\":null";
            format!("{{\"message\":{},\"level\":\"{level}\",{rest}}}", quote(text))
        };
        format!(
            "{{\"$message_type\":\"diagnostic\",\"message\":{},\"code\":null,\"level\":\"{}\",\"spans\":[{}],\
             \"children\":[{}],\"rendered\":{}}}\n",
            quote(&self.message),
            self.level_name(),
            self.span.as_deref().map(Span::json).unwrap_or_default(),
            self.children.iter().map(child).collect::<Vec<_>>().join(","),
            quote(&rendered),
        )
    }

    fn level_name(&self) -> &'static str {
        if self.level == Level::Error { "error" } else { "warning" }
    }

    fn render(&self, coloured: bool) -> String {
        let paint = |colour: &str, text: &str| {
            if coloured { format!("\x1b[1{colour}m{text}\x1b[0m") } else { text.to_owned() }
        };
        let accent = if self.level == Level::Error { ";91" } else { ";33" };
        let blue = |text: &str| paint(";94", text);
        let number = self.span.as_ref().map_or(" ".into(), |span| span.line.to_string());
        let margin = " ".repeat(number.len());
        let bar = blue("|");

        let mut lines = vec![paint(accent, self.level_name()) + &paint("", &format!(": {}", self.message))];
        if let Some(span) = &self.span {
            lines.push(format!("{margin}{} {}:{}:{}", blue("-->"), span.file, span.line, span.column));
            if let Some(Excerpt { line, width, .. }) = span.excerpt() {
                let before = line.chars().take(span.column.saturating_sub(1) as usize);
                let indent = " ".repeat(before.map(|c| if c == '\t' { 4 } else { 1 }).sum());
                lines.push(format!("{margin} {bar}"));
                lines.push(format!("{} {bar} {}", blue(&number), line.replace('\t', "    ")));
                lines.push(format!("{margin} {bar} {indent}{}", paint(accent, &"^".repeat(width))));
            }
            lines.push(format!("{margin} {bar}"));
        }
        for (level, text) in &self.children {
            let text = text.replace('\n', &format!("\n{margin}         "));
            lines.push(format!("{margin} {} {}: {text}", blue("="), paint("", level)));
        }
        lines.join("\n") + "\n\n"
    }
}

fn quote(text: &str) -> String {
    let mut quoted = String::from('"');
    for c in text.chars() {
        match c {
            '"' | '\\' => quoted.extend(['\\', c]),
            ..' ' => write!(quoted, "\\u{:04x}", c as u32).expect("a String takes any text"),
            _ => quoted.push(c),
        }
    }
    quoted + "\""
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample() -> Diagnostic {
        let span = Span { file: "src/diagnostic.rs".into(), line: 3, column: 5 };
        Diagnostic::error("a \"b\"").at(Some(span)).note("one\ntwo").help("three")
    }

    #[test]
    fn text_looks_like_rustc() {
        let expected = "\
error: a \"b\"
 --> src/diagnostic.rs:3:5
  |
3 | use crate::llvm::Frame;
  |     ^^^^^^^^^^^^^^^^^^
  |
  = note: one
          two
  = help: three

";
        assert_eq!(sample().format(Format::Text), expected);
    }

    #[test]
    fn json_is_one_escaped_line() {
        let json = sample().format(Format::Json);
        assert_eq!(json.lines().count(), 1);
        assert!(json.contains(r#""message":"a \"b\"""#) && json.contains(r#""one\u000atwo""#), "{json}");
        assert!(json.contains(r#""column_start":5,"column_end":23"#), "{json}");
    }
}
