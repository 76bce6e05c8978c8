//! The methods that every producer has for watching it.

/// Defines them for a type whose field `producer` is a `$like`, and whose check gives `$checked`.
macro_rules! watch_methods {
    ($like:literal, $checked:ty) => {
        #[doc = concat!("As [`", $like, "::state`](crate::", $like, "::state).")]
        pub fn state(&self) -> crate::ProducerState {
            self.producer.state()
        }

        #[doc = concat!("As [`", $like, "::finished`](crate::", $like, "::finished).")]
        pub fn finished(&self) -> crate::Pending<crate::Error> {
            self.producer.finished()
        }

        #[doc = concat!("As [`", $like, "::check`](crate::", $like, "::check).")]
        pub fn check(&self) -> crate::Pending<Result<$checked, crate::Error>> {
            self.producer.check()
        }

        /// The I/O back end in use: [`Io::Uring`](crate::Io::Uring) or [`Io::Epoll`](crate::Io::Epoll).
        pub fn io(&self) -> crate::Io {
            self.producer.io()
        }

        /// A snapshot of the counters and percentiles since `connect`.
        pub fn stats(&self) -> crate::Stats {
            self.producer.stats()
        }
    };
}
pub(crate) use watch_methods;
