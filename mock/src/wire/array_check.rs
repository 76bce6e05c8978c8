//! Proves that a request's arrays are really there.
//!
//! kafka-protocol reserves an array's declared length before it reads an element, so a few bad
//! bytes could ask for enough memory to abort the process. This walk allocates nothing.

use super::primitives::{read_array, read_varint};
use crate::Api;
use Field::*;

/// The most array elements and tagged fields in one request.
const MAX_ELEMENTS: u64 = 500_000;
/// Kafka's longest string, in every encoding.
const MAX_TEXT: u64 = i16::MAX as u64;

enum Field {
    Fixed(usize),
    Text,
    Blob,
    Array(&'static Field),
    Struct(&'static [Field]),
    Since(i16, &'static Field),
    Before(i16, &'static Field),
}

const INTS: Field = Array(&Fixed(4));
const NAME: Field = Before(13, &Text);
const ID: Field = Since(13, &Fixed(16));
const TOPIC_PARTITIONS: Field = Array(&Struct(&[Text, INTS]));
const FETCH_PARTITION: Field =
    Struct(&[Fixed(16), Since(5, &Fixed(8)), Since(9, &Fixed(4)), Since(12, &Fixed(4))]);

/// A request's fields, as far as its last array or the last string that the cluster keeps.
fn layout(api: Api) -> &'static [Field] {
    match api {
        Api::Produce => {
            &[Text, Fixed(6), Array(&Struct(&[NAME, ID, Array(&Struct(&[Fixed(4), Blob]))]))]
        }
        Api::Fetch => &[
            Before(15, &Fixed(4)),
            Fixed(13),
            Since(7, &Fixed(8)),
            Array(&Struct(&[NAME, ID, Array(&FETCH_PARTITION)])),
            Since(7, &Array(&Struct(&[NAME, ID, INTS]))),
        ],
        Api::ListOffsets => &[
            Fixed(4),
            Since(2, &Fixed(1)),
            Array(&Struct(&[Text, Array(&Struct(&[Fixed(12), Since(4, &Fixed(4))]))])),
        ],
        Api::Metadata => &[Array(&Struct(&[Since(10, &Fixed(16)), Text]))],
        Api::OffsetFetch => &[Text, TOPIC_PARTITIONS],
        Api::FindCoordinator => &[Since(4, &Fixed(1)), Since(4, &Array(&Text))],
        Api::CreateTopics => &[Array(&Struct(&[
            Text,
            Fixed(6),
            Array(&Struct(&[Fixed(4), INTS])),
            Array(&Struct(&[Text, Text])),
        ]))],
        Api::AddPartitionsToTxn => &[Text, Fixed(10), TOPIC_PARTITIONS],
        Api::TxnOffsetCommit => &[
            Text,
            Text,
            Fixed(10),
            Since(3, &Fixed(4)),
            Since(3, &Text),
            Since(3, &Text),
            Array(&Struct(&[Text, Array(&Struct(&[Fixed(12), Since(2, &Fixed(4)), Text]))])),
        ],
        Api::DescribeConfigs => &[Array(&Struct(&[Fixed(1), Text, Array(&Text)]))],
        Api::DescribeProducers => &[TOPIC_PARTITIONS],
        Api::DescribeTransactions => &[Array(&Text)],
        Api::InitProducerId => &[Text],
        Api::AddOffsetsToTxn => &[Text, Fixed(10), Text],
        Api::SaslHandshake
        | Api::ApiVersions
        | Api::EndTxn
        | Api::SaslAuthenticate
        | Api::GetTelemetrySubscriptions
        | Api::PushTelemetry => &[],
    }
}

/// `Some` if every array in `body` has the elements that it declares.
pub(super) fn check(api: Api, version: i16, flexible: bool, body: &[u8]) -> Option<()> {
    let mut walker = FieldWalker { rest: body, version, flexible, elements_left: MAX_ELEMENTS };
    layout(api).iter().try_for_each(|field| walker.skip_field(field))
}

struct FieldWalker<'a> {
    rest: &'a [u8],
    version: i16,
    flexible: bool,
    elements_left: u64,
}

impl FieldWalker<'_> {
    fn skip_field(&mut self, field: &Field) -> Option<()> {
        match field {
            Fixed(size) => self.skip(*size as u64),
            Text if !self.flexible => {
                let size = i16::from_be_bytes(read_array(&mut self.rest)?);
                self.skip(size.max(0) as u64)
            }
            Text => self.length().filter(|size| *size <= MAX_TEXT).and_then(|size| self.skip(size)),
            Blob => self.length().and_then(|size| self.skip(size)),
            Array(element) => {
                let count = self.length()?;
                self.repeat(count, |walker| walker.skip_field(element))
            }
            Struct(fields) => {
                fields.iter().try_for_each(|field| self.skip_field(field))?;
                if self.flexible { self.tags() } else { Some(()) }
            }
            Since(version, field) if self.version >= *version => self.skip_field(field),
            Before(version, field) if self.version < *version => self.skip_field(field),
            Since(..) | Before(..) => Some(()),
        }
    }

    fn tags(&mut self) -> Option<()> {
        let count = self.unsigned()?;
        self.repeat(count, |walker| {
            walker.unsigned()?;
            walker.unsigned().and_then(|size| walker.skip(size))
        })
    }

    fn repeat(&mut self, count: u64, step: impl Fn(&mut Self) -> Option<()>) -> Option<()> {
        self.elements_left = self.elements_left.checked_sub(count)?;
        (0..count).try_for_each(|_| step(self))
    }

    /// A length, with null as 0.
    fn length(&mut self) -> Option<u64> {
        if self.flexible {
            Some(self.unsigned()?.saturating_sub(1))
        } else {
            Some(i32::from_be_bytes(read_array(&mut self.rest)?).max(0) as u64)
        }
    }

    fn unsigned(&mut self) -> Option<u64> {
        read_varint(&mut self.rest, 5)
    }

    fn skip(&mut self, size: u64) -> Option<()> {
        self.rest.split_off(..usize::try_from(size).ok()?).map(drop)
    }
}
