//! The value of `sasl.jaas.config`: `module flag name=value ... ;`. No error quotes any of it.

use std::iter::Peekable;
use std::str::Chars;

use super::problem::Problem;

const FLAGS: [&str; 4] = ["required", "requisite", "sufficient", "optional"];

#[derive(Default)]
pub(super) struct LoginModule {
    pub module: String,
    pub options: Vec<(String, String)>,
}

impl LoginModule {
    /// The last of that name.
    pub fn option(&self, name: &str) -> Option<&str> {
        self.options.iter().rfind(|(own, _)| own == name).map(|(_, value)| value.as_str())
    }

    /// The options whose names start so, by the rest of the name.
    pub fn options_after(&self, prefix: &str) -> impl Iterator<Item = (&str, &str)> {
        self.options
            .iter()
            .filter_map(move |(name, it)| Some((name.strip_prefix(prefix)?, it.as_str())))
    }
}

/// A class's name without its package, which shaded jars change.
pub(super) fn short_name(class: &str) -> &str {
    class.rsplit(['.', '$']).next().unwrap_or(class)
}

enum JaasToken {
    Word(String),
    Quoted(String),
    Equals,
    End,
}

pub(super) fn parse(text: &str) -> Result<LoginModule, Problem> {
    let tokens = tokens(text)?;
    let is_flag = |word: &str| FLAGS.iter().any(|flag| flag.eq_ignore_ascii_case(word));
    let (class, mut rest) = match tokens.as_slice() {
        [JaasToken::Word(class), JaasToken::Word(flag), rest @ ..] if is_flag(flag) => {
            (class, rest)
        }
        _ => return Err("must start with a login module and a flag such as `required`".into()),
    };
    let module = short_name(class).into();
    let mut options = Vec::new();
    loop {
        rest = match rest {
            [
                JaasToken::Word(name),
                JaasToken::Equals,
                JaasToken::Word(value) | JaasToken::Quoted(value),
                rest @ ..,
            ] => {
                options.push((name.clone(), value.clone()));
                rest
            }
            [JaasToken::End] => return Ok(LoginModule { module, options }),
            [JaasToken::End, ..] => {
                return Err("must hold one login module, and end at its `;`".into());
            }
            [] => {
                return Err("lacks its final `;`; if it goes on in the next line, end this one \
                            with a backslash"
                    .into());
            }
            _ => return Err(format!("must have name=\"value\" as option {}", options.len() + 1)),
        };
    }
}

fn tokens(text: &str) -> Result<Vec<JaasToken>, Problem> {
    let mut tokens = Vec::new();
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        match c {
            '=' => tokens.push(JaasToken::Equals),
            ';' => tokens.push(JaasToken::End),
            '"' | '\'' => tokens.push(JaasToken::Quoted(quoted(&mut chars, c)?)),
            '/' if chars.next_if_eq(&'/').is_some() => _ = chars.find(|c| *c == '\n'),
            '/' if chars.next_if_eq(&'*').is_some() => {
                let mut previous = ' ';
                chars.find(|c| (std::mem::replace(&mut previous, *c), *c) == ('*', '/'));
            }
            '{' => return Err("must hold only what is inside `KafkaClient { ... };`".into()),
            '\u{2018}'..='\u{201f}' => return Err("has curly quotes; use straight ones".into()),
            _ if c.is_whitespace() => {}
            _ if is_in_word(&c) => {
                let rest = std::iter::from_fn(|| chars.next_if(is_in_word));
                tokens.push(JaasToken::Word([c].into_iter().chain(rest).collect()));
            }
            '\\' => {
                return Err("has a stray backslash; one that continues a line must end it".into());
            }
            _ => return Err("has punctuation outside quotes; put each value in quotes".into()),
        }
    }
    Ok(tokens)
}

fn is_in_word(c: &char) -> bool {
    c.is_alphanumeric() || "._-$".contains(*c)
}

/// With the escapes of `java.io.StreamTokenizer`, which Kafka reads this text with.
fn quoted(chars: &mut Peekable<Chars<'_>>, quote: char) -> Result<String, Problem> {
    const UNCLOSED: &str = "has a quote that is never closed";
    let mut text = String::new();
    loop {
        text.push(match chars.next().ok_or(UNCLOSED)? {
            c if c == quote => return Ok(text),
            '\n' | '\r' => return Err(UNCLOSED.into()),
            '\\' => match chars.next().ok_or(UNCLOSED)? {
                'a' => '\x07',
                'b' => '\x08',
                'f' => '\x0c',
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                'v' => '\x0b',
                first @ '0'..='7' => octal(first, chars),
                other => other,
            },
            c => c,
        });
    }
}

fn octal(first: char, chars: &mut Peekable<Chars<'_>>) -> char {
    let more = std::iter::from_fn(|| chars.next_if(|c| c.is_digit(8)));
    let digits = [first].into_iter().chain(more.take(if first <= '3' { 2 } else { 1 }));
    digits.fold(0, |code, digit| code * 8 + (digit as u8 - b'0')).into()
}
