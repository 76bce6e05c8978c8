//! The two syntaxes of a properties file. Their readers take lines that end in LF.

use super::problem::Problem;

pub(super) struct Property {
    pub line: usize,
    pub key: String,
    pub value: String,
}

pub(super) fn with_line_feeds(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}

/// Gets a key, a line that continues its value, and that line's first word.
type CheckContinuation = fn(&str, &str, &str) -> Result<(), Problem>;

/// As `java.util.Properties` reads it.
pub(super) fn java(text: &str, check: CheckContinuation) -> Result<Vec<Property>, Problem> {
    let mut entries = Vec::new();
    let mut lines = numbered(text);
    while let Some((line, mut part)) = lines.find(|(_, text)| has_content(text) && *text != "\\") {
        let (mut joined, mut continuations) = (String::new(), Vec::new());
        while (part.len() - part.trim_end_matches('\\').len()) % 2 == 1 {
            joined.push_str(&part[..part.len() - 1]);
            part = lines.next().map_or("", |(_, text)| text);
            continuations.push(part);
        }
        joined.push_str(part);
        let (key, value) = split(&joined);
        let (key, value) = unescape(key).zip(unescape(value)).ok_or_else(|| {
            format!("line {line}: \\u needs the four hex digits of a character; write \\\\ for \\")
        })?;
        for (line, next) in (line..).zip(continuations) {
            check(&key, next, split(next).0).map_err(|why| format!("line {line}: {why}"))?;
        }
        entries.push(Property { line, key, value });
    }
    Ok(entries)
}

/// As kcat reads it: a `key=value` on each line, where only `\:` and `\=` are escapes.
pub(super) fn librdkafka(text: &str) -> Option<Vec<Property>> {
    let entries = numbered(text).filter(|(_, text)| has_content(text)).map(|(line, text)| {
        let (key, value) = text.split_once('=')?;
        let value = value.trim_start_matches(is_blank).replace("\\:", ":").replace("\\=", "=");
        Some(Property { line, key: key.trim_end_matches(is_blank).into(), value })
    });
    entries.collect()
}

fn numbered(text: &str) -> impl Iterator<Item = (usize, &str)> {
    (1..).zip(text.split('\n').map(|line| line.trim_start_matches(is_blank)))
}

fn has_content(line: &str) -> bool {
    !line.is_empty() && !line.starts_with(['#', '!'])
}

/// Java's three, and the invisible ones that web pages and joined files leave.
fn is_blank(c: char) -> bool {
    matches!(c, ' ' | '\t' | '\x0c' | '\u{a0}' | '\u{200b}' | '\u{feff}')
}

fn split(line: &str) -> (&str, &str) {
    let mut escaped = false;
    let key_end = line.find(|c| {
        let ends = !escaped && (c == '=' || c == ':' || is_blank(c));
        escaped = !escaped && c == '\\';
        ends
    });
    let (key, rest) = line.split_at(key_end.unwrap_or(line.len()));
    let rest = rest.trim_start_matches(is_blank);
    (key, rest.strip_prefix(['=', ':']).unwrap_or(rest).trim_start_matches(is_blank))
}

/// Works in UTF-16, since two `\u` escapes may make one character.
fn unescape(text: &str) -> Option<String> {
    let mut units = Vec::with_capacity(text.len());
    let mut chars = text.chars();
    while let Some(mut c) = chars.next() {
        if c == '\\' {
            c = match chars.next()? {
                't' => '\t',
                'n' => '\n',
                'r' => '\r',
                'f' => '\x0c',
                'u' => {
                    let digit = |unit, _| Some(unit << 4 | chars.next()?.to_digit(16)? as u16);
                    units.push((0..4).try_fold(0, digit)?);
                    continue;
                }
                other => other,
            };
        }
        units.extend_from_slice(c.encode_utf16(&mut [0; 2]));
    }
    String::from_utf16(&units).ok()
}
