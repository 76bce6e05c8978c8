//! A value that cannot reach a log by accident.

use std::fmt;

#[derive(Clone, PartialEq, Eq)]
pub(super) struct Secret<T = String>(pub T);

impl<T> fmt::Debug for Secret<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[hidden]")
    }
}
