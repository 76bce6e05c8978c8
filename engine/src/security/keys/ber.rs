//! BER, in which NSS and Bouncy Castle write PKCS12: lengths are left open, and strings are in pieces.

const OCTET_STRING: u8 = 0x04;
const CONSTRUCTED: u8 = 0x20;
const FIRST_CONTEXT: u8 = 0x80;
const MAX_DEPTH: usize = 24;

/// One whole element as DER, as far as PKCS12 needs. DER stays as it is.
pub(super) fn to_der(mut bytes: &[u8]) -> Option<Vec<u8>> {
    let (tag, content) = element(&mut bytes, 0, 0)?;
    bytes.is_empty().then(|| encode(tag, &content))
}

/// Gives its tag and content. `position` is among its parent's elements.
fn element(bytes: &mut &[u8], position: usize, depth: usize) -> Option<(u8, Vec<u8>)> {
    let (tag, length) = (*bytes.split_off_first()?, *bytes.split_off_first()?);
    let mut closed = match length {
        0x80 if tag & CONSTRUCTED != 0 => None,
        0..0x80 => Some(bytes.split_off(..length.into())?),
        0x81..=0x84 => {
            let digits = bytes.split_off(..usize::from(length & 7))?;
            Some(bytes.split_off(..digits.iter().fold(0, |sum, it| sum << 8 | usize::from(*it)))?)
        }
        _ => return None,
    };
    if tag & CONSTRUCTED == 0 {
        return Some((tag, closed?.into()));
    }
    // Encrypted content is a string under an implicit tag, after its type and algorithm.
    let plain_tag = tag & !CONSTRUCTED;
    let may_be_string = plain_tag == OCTET_STRING || plain_tag == FIRST_CONTEXT && position == 2;
    let (is_open, mut parts) = (closed.is_none(), Vec::new());
    let inside = closed.as_mut().unwrap_or(bytes);
    while if is_open { !inside.starts_with(&[0, 0]) } else { !inside.is_empty() } {
        parts.push(element(inside, parts.len(), (depth < MAX_DEPTH).then_some(depth + 1)?)?);
    }
    inside.split_off(..if is_open { 2 } else { 0 })?;
    Some(match may_be_string && parts.iter().all(|(tag, _)| *tag == OCTET_STRING) {
        true => (plain_tag, parts.into_iter().flat_map(|(_, piece)| piece).collect()),
        false => (tag, parts.iter().flat_map(|(tag, content)| encode(*tag, content)).collect()),
    })
}

fn encode(tag: u8, content: &[u8]) -> Vec<u8> {
    let digits = content.len().to_be_bytes();
    let length = match &digits[content.len().leading_zeros() as usize / 8..] {
        _ if content.len() < 0x80 => vec![content.len() as u8],
        digits => [&[0x80 | digits.len() as u8], digits].concat(),
    };
    [&[tag], &length[..], content].concat()
}

#[cfg(test)]
mod tests {
    use super::to_der;

    #[test]
    fn open_lengths_are_closed_and_strings_are_joined() {
        let explicit = b"\x30\x80\x05\0\xa0\x80\x24\x80\x04\x01a\x04\x01b\0\0\0\0\0\0";
        assert_eq!(to_der(explicit).unwrap(), b"\x30\x08\x05\0\xa0\x04\x04\x02ab");
        let implicit = b"\x30\x80\x05\0\x05\0\xa0\x80\x04\x01a\x04\x01b\0\0\0\0";
        assert_eq!(to_der(implicit).unwrap(), b"\x30\x08\x05\0\x05\0\x80\x02ab");
        assert!((0..implicit.len()).all(|end| to_der(&implicit[..end]).is_none()));
        assert_eq!(to_der(&b"\x30\x80".repeat(100_000)), None);
    }
}
