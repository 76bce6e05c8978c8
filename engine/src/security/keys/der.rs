//! Just enough DER to take a key out of one wrapping and put it in another.

pub(super) const BIT_STRING: u8 = 0x03;
pub(super) const OCTET_STRING: u8 = 0x04;
pub(super) const SEQUENCE: u8 = 0x30;
pub(super) const FIELD_0: u8 = 0xa0;
pub(super) const FIELD_1: u8 = 0xa1;

pub(super) fn wrap(tag: u8, body: &[u8]) -> Vec<u8> {
    let length = body.len().to_be_bytes();
    match &length[body.len().leading_zeros() as usize / 8..] {
        _ if body.len() < 0x80 => [&[tag, body.len() as u8], body].concat(),
        digits => [&[tag, 0x80 | digits.len() as u8], digits, body].concat(),
    }
}

/// Descends by the path. Each step is a tag, and how many elements with that tag to pass over.
pub(super) fn find<'a>(bytes: &'a [u8], path: &[(u8, usize)]) -> Option<&'a [u8]> {
    path.iter().try_fold(bytes, |mut rest, &(wanted, skip)| {
        let elements = std::iter::from_fn(|| element(&mut rest));
        elements.filter(|&(tag, _)| tag == wanted).nth(skip).map(|(_, body)| body)
    })
}

fn element<'a>(bytes: &mut &'a [u8]) -> Option<(u8, &'a [u8])> {
    let tag = *bytes.split_off_first()?;
    let length = match usize::from(*bytes.split_off_first()?) {
        short @ ..=0x7f => short,
        long @ 0x81..=0x84 => big_endian(bytes.split_off(..long & 7)?),
        _ => return None,
    };
    Some((tag, bytes.split_off(..length)?))
}

pub(super) fn big_endian(digits: &[u8]) -> usize {
    digits.iter().fold(0, |number, &digit| number << 8 | usize::from(digit))
}
