//! Codecs, timestamps and retention.

use std::io::Write;

use kring_mock::Cluster;
use lz4_flex::frame::{BlockMode, FrameEncoder, FrameInfo};

use crate::conformance::requests::*;
use crate::world::{TOPIC, World, ms, one};

fn gzip(plain: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(plain).unwrap();
    encoder.finish().unwrap()
}

fn snappy(plain: &[u8]) -> Vec<u8> {
    snap::raw::Encoder::new().compress_vec(plain).unwrap()
}

fn xerial(plain: &[u8]) -> Vec<u8> {
    let blocks = plain.chunks(5).map(snappy);
    let blocks =
        blocks.flat_map(|block| [&(block.len() as u32).to_be_bytes(), &block[..]].concat());
    b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01".iter().copied().chain(blocks).collect()
}

fn lz4(plain: &[u8], mode: BlockMode) -> Vec<u8> {
    let mut encoder = FrameEncoder::with_frame_info(FrameInfo::new().block_mode(mode), Vec::new());
    encoder.write_all(plain).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn every_codec_is_read_in_kafkas_framing_only() {
    let (world, mut client) = World::plain();
    let batch = || Batch::plain(&["a", "b"]);
    for good in [
        batch().compressed(1, gzip),
        batch().compressed(2, snappy),
        batch().compressed(2, xerial),
        batch().compressed(3, |plain| lz4(plain, BlockMode::Independent)),
        batch().compressed(4, |plain| zstd::encode_all(plain, 1).unwrap()),
    ] {
        client.produce(&good.to(TOPIC, 0)).unwrap();
    }
    for bad in [
        batch().compressed(3, |plain| lz4(plain, BlockMode::Linked)),
        batch().compressed(2, |_| vec![0xff, 0xff, 0xff, 0xff, 0x0f]),
        batch().compressed(5, gzip),
    ] {
        assert_eq!(client.produce(&bad.to(TOPIC, 0)), Err(-1));
    }
    assert_eq!(world.log(), "ab".repeat(5));
}

#[test]
fn a_topic_can_stamp_its_own_time() {
    let (world, mut client) = World::plain();
    world.set_topic_config(TOPIC, "message.timestamp.type", "LogAppendTime").unwrap();
    world.sleep(ms(1234));
    assert_eq!(
        client.call(11, &one("a")).responses[0].partition_responses[0].log_append_time_ms,
        1234
    );
    assert_eq!(world.records(TOPIC, 0).unwrap()[0].timestamp, 1234);
}

#[test]
fn retention_drops_the_clusters_oldest_batches() {
    let (world, mut client) = World::with_client(Cluster::builder().retention_bytes(35_000));
    for partition in [0, 1, 0, 0, 1] {
        client.produce(&Batch::plain(&[&"a".repeat(10_000)]).to(TOPIC, partition)).unwrap();
    }
    let bounds = [0, 1].map(|at| world.offsets(TOPIC, at).map(|it| (it.start, it.end)).unwrap());
    assert_eq!(bounds, [(1, 3), (1, 2)]);
    assert_eq!(client.call(12, &fetch(TOPIC, 0)).responses[0].partitions[0].error_code, 1);
}

#[test]
fn with_no_retention_only_crcs_and_sequences_are_checked() {
    let (world, mut client) = World::with_client(Cluster::builder().retention_bytes(0));
    let batch = |sequence| Batch::new((1, 0), sequence, &["a", "b"]).compressed(1, <[u8]>::to_vec);
    let mut damaged = batch(2);
    damaged.0[Batch::RECORDS] ^= 1;
    let answers =
        [batch(0), batch(3), damaged, batch(2)].map(|it| client.produce(&it.to(TOPIC, 0)));
    assert_eq!(answers, [Ok(0), Err(45), Err(2), Ok(2)]);
    assert_eq!((world.log().as_str(), world.counters().records), ("", 4));
}
