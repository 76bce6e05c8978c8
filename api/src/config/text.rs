//! From a file's bytes to its text.

use super::Problem;

/// UTF-8 or UTF-16, with or without a byte-order mark; and failing those, Java's Latin-1.
pub(super) fn decode(bytes: &[u8]) -> Result<String, Problem> {
    let text = match bytes {
        [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => utf16(bytes, u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => utf16(bytes, u16::from_be_bytes),
        _ => {
            let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
            let latin1 = |_| bytes.iter().copied().map(char::from).collect();
            Some(str::from_utf8(bytes).map_or_else(latin1, String::from))
        }
    };
    let text = text.filter(|text| !text.contains('\0'));
    let text = text.ok_or("is not text in UTF-8, UTF-16 or Latin-1; is it a key store?")?;
    // DOS tools end a file with Ctrl-Z.
    Ok(text.trim_end_matches('\x1a').replace("\r\n", "\n").replace('\r', "\n"))
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Option<String> {
    let units = bytes.chunks(2).map(|pair| pair.try_into().ok().map(unit));
    String::from_utf16(&units.collect::<Option<Vec<_>>>()?).ok()
}
