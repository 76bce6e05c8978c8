//! The lines of a payload file.

use std::path::Path;

use encoding_rs::{Encoding, UTF_8};
use kring_engine::files;

const MAX_FILE_MIB: usize = 1024;

/// The file's bytes without a byte-order mark. UTF-16 becomes UTF-8.
pub fn read(path: &Path) -> Result<Vec<u8>, String> {
    without_mark(files::read(path, MAX_FILE_MIB).map_err(|error| error.to_string())?)
}

/// Only UTF-16 is decoded: other payloads are sent byte for byte, in whatever encoding.
fn without_mark(mut bytes: Vec<u8>) -> Result<Vec<u8>, String> {
    let (encoding, mark) = Encoding::for_bom(&bytes).unwrap_or((UTF_8, 0));
    if encoding == UTF_8 {
        bytes.drain(..mark);
        return Ok(bytes);
    }
    match files::decode(&bytes) {
        (_, true) => Err("it starts with the mark of UTF-16, but is not UTF-16".into()),
        (text, false) => Ok(text.into_owned().into_bytes()),
    }
}

/// Refuses binary data, which would be cut at whichever of its bytes look like line endings.
pub fn check_is_text(text: &mut Vec<u8>) -> Result<(), String> {
    // DOS tools end a file with Ctrl-Z.
    text.pop_if(|last| *last == 0x1a);
    // FIX and Hive separate their fields with 0x01, and logs have colours.
    let is_binary = |byte: &u8| matches!(byte, 0 | 0x02..=0x08 | 0x0e..=0x1a);
    let Some(at) = text.iter().position(is_binary) else { return Ok(()) };
    let ending = ending(text);
    let line = 1 + text[..at].iter().filter(|&&byte| byte == ending).count();
    Err(format!(
        "line {line} has the byte {:#04x}, so the file is binary, or UTF-16 without a byte-order \
         mark. Save text as UTF-8, and give binary records to `run` with --sample-file",
        text[at]
    ))
}

/// The lines without their endings, empty ones included. A lone CR ends a line only in a file
/// that has no LF.
pub fn split(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let ending = ending(text);
    text.split_inclusive(move |&byte| byte == ending).map(without_ending)
}

/// Moves the lines that are not empty together, in place, since the text may be a gibibyte. Gives
/// their bounds: line `i` lies between bounds `i` and `i + 1`.
pub fn pack(text: &mut Vec<u8>) -> Vec<u32> {
    let (ending, mut bounds, mut from, mut to) = (ending(text), vec![0], 0, 0);
    while let Some(line) = text[from..].split_inclusive(|&byte| byte == ending).next() {
        let (whole, kept) = (line.len(), without_ending(line).len());
        text.copy_within(from..from + kept, to);
        (from, to) = (from + whole, to + kept);
        bounds.extend((kept > 0).then_some(to as u32));
    }
    text.truncate(to);
    text.shrink_to_fit();
    bounds
}

fn ending(text: &[u8]) -> u8 {
    if text.contains(&b'\n') { b'\n' } else { b'\r' }
}

fn without_ending(line: &[u8]) -> &[u8] {
    let line = line.strip_suffix(b"\n").unwrap_or(line);
    line.strip_suffix(b"\r").unwrap_or(line)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines(file: &[u8]) -> Vec<Vec<u8>> {
        let mut text = without_mark(file.to_vec()).unwrap();
        let lines = Vec::from_iter(split(&text).map(<[u8]>::to_vec));
        let bounds = pack(&mut text);
        assert!(bounds.windows(2).map(|it| &text[it[0] as usize..it[1] as usize]).eq(&lines));
        lines
    }

    #[test]
    fn a_file_reads_the_same_however_it_was_saved() {
        let utf16 = |unit: fn(u16) -> [u8; 2]| {
            "\u{feff} a\t\r\né\r\n".encode_utf16().flat_map(unit).collect::<Vec<_>>()
        };
        let texts = [" a\t\né\n", " a\t\né", " a\t\r\né\r\n", " a\t\ré\r", "\u{feff} a\t\né\n"];
        let files = texts.map(Vec::from).into_iter();
        for file in files.chain([utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)]) {
            assert_eq!(lines(&file), [" a\t".as_bytes(), "é".as_bytes()], "{file:?}");
        }
    }

    #[test]
    fn binary_data_is_refused_by_line() {
        let check = |file: &[u8]| check_is_text(&mut file.to_vec());
        assert_eq!(check(b"8=FIX\x01\t\x1b[1m\xe9\r\n\x1a"), Ok(()));
        let (avro, protobuf) = (b"ok\n\0\0\0\0\x07\n", b"\n\x03abc\x10\x01");
        assert!(check(avro).unwrap_err().starts_with("line 2 has the byte 0x00"));
        assert!(check(protobuf).unwrap_err().starts_with("line 2 has the byte 0x03"));
    }

    #[test]
    fn other_bytes_are_kept() {
        assert_eq!(lines(b"\xe9\x01\rx\n"), [b"\xe9\x01\rx"]);
        assert_eq!(lines(b"\xef\xbb\xbfcaf\xe9\n"), [b"caf\xe9"]);
        assert!(without_mark(b"\xff\xfea".to_vec()).is_err());
    }
}
