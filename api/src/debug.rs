//! `Debug` for types that may refer to a record.

/// Implements `Debug` with the type's name alone, so that no record's contents reach a log.
macro_rules! debug_by_name {
    ($($name:ident $(<$parameter:tt>)?),*) => {$(
        impl $(<$parameter>)? std::fmt::Debug for $name $(<$parameter>)? {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    )*};
}
pub(crate) use debug_by_name;
