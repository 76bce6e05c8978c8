//! Any bytes, read as a connection's stream and as each reply at each version.

#![no_main]

use std::ops::RangeInclusive;

use kring_engine::protocol::*;
use kring_engine::{Error, ErrorKind};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [api, choice, bytes @ ..] = input else { return };
    let result = match api % 17 {
        0 => reassemble(usize::from(*choice) + 1, bytes),
        1 => ProduceReply::decode_frame(pick(ProduceWriter::VERSIONS, *choice), bytes).map(drop),
        2 => read::<Metadata>(*choice, bytes),
        3 => read::<FindCoordinator>(*choice, bytes),
        4 => read::<SaslHandshake>(*choice, bytes),
        5 => read::<ApiVersions>(*choice, bytes),
        6 => read::<InitProducerId>(*choice, bytes),
        7 => read::<AddPartitionsToTxn>(*choice, bytes),
        8 => read::<AddOffsetsToTxn>(*choice, bytes),
        9 => read::<EndTxn>(*choice, bytes),
        10 => read::<TxnOffsetCommit>(*choice, bytes),
        11 => read::<SaslAuthenticate>(*choice, bytes),
        12 => read::<DescribeProducers>(*choice, bytes),
        13 => read::<DescribeTransactions>(*choice, bytes),
        14 => read::<GetTelemetrySubscriptions>(*choice, bytes),
        15 => read::<PushTelemetry>(*choice, bytes),
        _ => read::<ListOffsets>(*choice, bytes),
    };
    if let Err(error) = result {
        assert!(matches!(error.kind(), ErrorKind::Protocol | ErrorKind::Tls), "{error:?}");
        assert!(!error.to_string().contains(char::is_control), "{error:?}");
    }
});

fn pick(versions: RangeInclusive<i16>, choice: u8) -> i16 {
    versions.start() + i16::from(choice) % versions.len() as i16
}

fn read<R: Request>(choice: u8, frame: &[u8]) -> Result<(), Error> {
    decode::<R>(pick(R::VERSIONS, choice), frame).map(drop)
}

/// The frames that come out, with their prefixes put back, must be the start of the stream.
fn reassemble(piece_size: usize, stream: &[u8]) -> Result<(), Error> {
    let (mut frames, mut again) = (Frames::default(), Writer::new(false));
    for piece in stream.chunks(piece_size) {
        frames.push(piece);
        while let Some(frame) = frames.next()? {
            assert!(correlation(&frame).is_ok());
            again.bytes(&frame);
        }
    }
    assert!(stream.starts_with(again.as_slice()));
    Ok(())
}
