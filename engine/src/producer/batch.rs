//! A batch that has left its accumulator, and how it is merged and split.

use bytes::Bytes;
use smallvec::{SmallVec, smallvec};

use crate::record::body::{Body, Boundary, Rewrite};
use crate::time::Time;

/// The source's name for one batch of an accumulator, until all its records are settled.
#[derive(Clone, Copy)]
pub struct BatchId(pub usize);

/// A run of the records of one such batch.
#[derive(Clone, Copy)]
pub struct Segment {
    pub id: BatchId,
    pub first: u32,
    pub count: u32,
}

pub struct ProducerBatch {
    pub body: Body,
    /// When its oldest record was admitted.
    pub opened: Time,
    /// A half of a batch that was refused for a record that the broker did not name.
    pub is_suspect: bool,
    /// The body is kept too, in case the batch must be split.
    pub compressed: Option<Bytes>,
    /// Where its records came from, in their order.
    pub segments: SmallVec<[Segment; 1]>,
}

impl ProducerBatch {
    #[inline]
    pub fn new(id: BatchId, body: Body, opened: Time) -> Self {
        let segments = smallvec![Segment { id, first: 0, count: body.span.count }];
        Self { body, opened, is_suspect: false, compressed: None, segments }
    }

    pub fn count(&self) -> u32 {
        self.body.span.count
    }

    /// The records as they are sent.
    pub fn payload(&self) -> &[Bytes] {
        self.compressed.as_ref().map_or(&self.body.parts, std::slice::from_ref)
    }

    /// The copy takes the place of the chunks, and is covered by what was charged for them. They
    /// go to `freed`.
    pub fn merge(batches: impl Iterator<Item = Self>, len: usize, freed: &mut Vec<Bytes>) -> Self {
        let (mut records, mut segments, mut opened) =
            (Rewrite::with_capacity(len), smallvec![], Time::NEVER);
        for batch in batches {
            records.add(&batch.body);
            opened = opened.min(batch.opened);
            SmallVec::extend_from_slice(&mut segments, &batch.segments);
            freed.extend(batch.body.chunks);
        }
        Self { body: records.finish(), opened, is_suspect: false, compressed: None, segments }
    }

    pub fn split(self, boundary: Boundary<'_>) -> Vec<Self> {
        let mut rest = self.segments.into_iter().peekable();
        let piece = |body: Body| {
            let (mut segments, mut missing) = (SmallVec::new(), body.span.count);
            while let Some(whole) = rest.next_if(|segment| segment.count <= missing) {
                missing -= whole.count;
                segments.push(whole);
            }
            if let Some(cut) = rest.peek_mut().filter(|_| missing > 0) {
                segments.push(Segment { count: missing, ..*cut });
                (cut.first, cut.count) = (cut.first + missing, cut.count - missing);
            }
            let (opened, is_suspect) = (self.opened, self.is_suspect);
            Self { body, opened, is_suspect, compressed: None, segments }
        };
        self.body.split(boundary).into_iter().map(piece).collect()
    }
}
