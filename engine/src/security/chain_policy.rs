//! What OpenSSL is to hold a chain to.

use std::path::PathBuf;

#[derive(Debug)]
#[cfg_attr(not(feature = "openssl"), allow(dead_code))]
pub struct ChainPolicy {
    /// OpenSSL's security level and its own checks of dates and purposes. Without one, the caller
    /// has checked dates and purposes as Java does.
    pub level: Option<i32>,
    /// The broker's certificate must not be in its issuer's list here.
    pub revocation_lists: Option<PathBuf>,
}
