//! Reading the protocol's smallest parts. `None` if the input is malformed or ends early.

/// Reads an unsigned varint of at most `max_bytes`.
pub(super) fn read_varint(input: &mut &[u8], max_bytes: u32) -> Option<u64> {
    let mut value = 0;
    for index in 0..max_bytes {
        let byte = *input.split_off_first()?;
        value |= u64::from(byte & 0x7f) << (7 * index);
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

/// Reads the next `N` bytes.
pub(super) fn read_array<const N: usize>(input: &mut &[u8]) -> Option<[u8; N]> {
    input.split_off(..N)?.try_into().ok()
}
