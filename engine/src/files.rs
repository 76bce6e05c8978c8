//! Reading the files that a user names: properties, key stores, payloads and results.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// A file's bytes. The limit also holds for a pipe or a device, whose size is not known.
pub fn read(path: &Path, max_mib: usize) -> io::Result<Vec<u8>> {
    let (file, mut bytes) = (File::open(path)?, Vec::new());
    let too_many = (max_mib << 20) as u64 + 1;
    bytes.try_reserve_exact(file.metadata()?.len().min(too_many) as usize)?;
    check_size(file.take(too_many).read_to_end(&mut bytes)?, max_mib).map(|()| bytes)
}

/// Opening a pipe would wait for a writer, perhaps for ever.
pub fn read_regular(path: &Path, max_mib: usize) -> io::Result<Vec<u8>> {
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    read(path, max_mib)
}

pub fn check_size(bytes: usize, max_mib: usize) -> io::Result<()> {
    let error =
        || io::Error::new(io::ErrorKind::FileTooLarge, format!("it is larger than {max_mib} MiB"));
    if bytes > max_mib << 20 { Err(error()) } else { Ok(()) }
}

/// UTF-8, or UTF-16 after its byte-order mark. Also tells whether U+FFFD replaced other bytes.
pub fn decode(bytes: &[u8]) -> (Cow<'_, str>, bool) {
    let (text, _, is_lossy) = encoding_rs::UTF_8.decode(bytes);
    (text, is_lossy)
}

/// What a NUL in decoded text means.
pub const HAS_NUL: &str = "it has NUL bytes, so it is binary, or UTF-16 without a byte-order \
                           mark, which must be saved as UTF-8";
