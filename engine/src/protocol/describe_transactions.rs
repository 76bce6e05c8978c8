//! DescribeTransactions: what the coordinator has for a transactional id (KIP-664).

use std::ops::RangeInclusive;

use super::{ApiKey, Code, ProducerIdAndEpoch, Reader, Request, Writer};
use crate::{Error, ErrorKind, Result};

/// From Kafka 3.0. It needs Describe on the id, as FindCoordinator does.
#[derive(Clone, Copy, Debug)]
pub struct DescribeTransactions<'a> {
    pub transactional_id: &'a str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DescribedTransaction {
    pub code: Code,
    pub identity: ProducerIdAndEpoch,
    /// Its markers are being written.
    pub is_ending: bool,
}

impl Request for DescribeTransactions<'_> {
    const KEY: ApiKey = ApiKey::DescribeTransactions;
    const VERSIONS: RangeInclusive<i16> = 0..=0;
    type Reply = DescribedTransaction;

    fn encode(&self, _: i16, writer: &mut Writer) {
        writer.count(1);
        writer.string(self.transactional_id);
    }

    fn decode(_: i16, reader: &mut Reader<'_>) -> Result<Self::Reply> {
        reader.throttle_time()?;
        if reader.count()? != 1 {
            let message = "the reply is not about one transactional id";
            return Err(Error::new(ErrorKind::Protocol, message));
        }
        let (code, _id, state) = (reader.code()?, reader.string()?, reader.string()?);
        let (_timeout, _start, identity) = (reader.i32()?, reader.i64()?, reader.identity()?);
        for _topic in 0..reader.count()? {
            reader.string()?;
            reader.skip_i32_array()?;
            reader.skip_tags()?;
        }
        for _level in ["id", "reply"] {
            reader.skip_tags()?;
        }
        Ok(DescribedTransaction { code, identity, is_ending: state.starts_with("Prepare") })
    }
}
