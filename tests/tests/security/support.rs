//! Assertions that the tests share.

use kring::{Error, ErrorKind};

#[track_caller]
pub fn assert_error(error: &Error, kind: ErrorKind, words: &str) {
    assert_eq!(error.kind(), kind, "{error}");
    assert!(error.to_string().contains(words), "{words:?} is not in: {error}");
}
