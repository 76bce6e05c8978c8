//! Reassembly, negotiation, and the reader's limits.

use kring_engine::protocol::{self, *};
use kring_engine::{Error, ErrorKind};

use crate::allocation::measure;
use crate::random::cases;

#[test]
fn replies_come_out_whole_however_the_bytes_arrive() {
    for mut r in cases(0..=0, 100) {
        let most = r.rng.choice([10, 1000, 600_000]).unwrap();
        let sent: Vec<_> = r.some(|r| [&[0; 4], &r.bytes(most)[..]].concat());
        let mut stream = Writer::new(false);
        sent.iter().for_each(|frame| stream.bytes(frame));
        let (mut frames, mut received) = (Frames::default(), Vec::new());
        for piece in stream.as_slice().chunks(r.rng.usize(1..most)) {
            frames.push(piece);
            received.extend(std::iter::from_fn(|| frames.next().unwrap()));
        }
        assert!(received == sent, "{}", r.case);
    }
}

fn first_frame(bytes: &[u8]) -> Result<bool, Error> {
    let mut frames = Frames::default();
    frames.push(bytes);
    Ok(frames.next()?.is_some())
}

#[test]
fn an_announced_length_reserves_nothing() {
    let (frame, allocated) = measure(|| first_frame(&(64_u32 << 20).to_be_bytes()));
    assert_eq!(frame, Ok(false));
    assert!(allocated.bytes < 100, "{allocated:?}");
}

#[test]
fn other_protocols_and_impossible_lengths_are_named() {
    for (bytes, kind, words) in [
        (&b"\x15\x03\x03\x00\x02\x02\x50"[..], ErrorKind::Tls, "answered in TLS"),
        (b"HTTP/1.1 400 Bad Request", ErrorKind::Protocol, "answered in HTTP"),
        (b"SSH-2.0-OpenSSH", ErrorKind::Protocol, "starts \"SSH-\""),
        (b"\x04\0\0\x01", ErrorKind::Protocol, "67108865 bytes"),
        (b"\xff\xff\xff\xff", ErrorKind::Protocol, "4294967295 bytes"),
        (b"\0\0\0\x03abc", ErrorKind::Protocol, "3 bytes"),
    ] {
        let error = first_frame(bytes).unwrap_err();
        assert!(error.kind() == kind && error.to_string().contains(words), "{error:?}");
    }
}

#[test]
fn a_reply_may_be_64_mib_and_no_more() {
    let announce = |length: u32| first_frame(&length.to_be_bytes()).map_err(|error| error.kind());
    assert_eq!(announce(64 << 20), Ok(false));
    assert_eq!(announce((64 << 20) + 1), Err(ErrorKind::Protocol));
}

/// How a broker that speaks ApiVersions 1 to 3 refuses version 4.
fn refusal() -> ApiVersionsReply {
    protocol::decode::<ApiVersions>(4, b"\0\0\0\x01\0\x23\0\0\0\x01\0\x12\0\x01\0\x03").unwrap().0
}

#[test]
fn a_refused_api_versions_is_read_in_the_oldest_layout() {
    let reply = refusal();
    assert_eq!((reply.code, reply.versions.range(18)), (Code::UNSUPPORTED_VERSION, Some((1, 3))));
}

#[test]
fn the_highest_common_version_is_picked() {
    let versions = refusal().versions;
    for (ours, picked) in [(0..=4, 3), (0..=2, 2), (3..=9, 3), (0..=1, 1)] {
        assert_eq!(versions.pick(ApiKey::ApiVersions, ours), Ok(picked));
    }
    for (key, ours, words) in [
        (ApiKey::ApiVersions, 4..=5, "Kafka 2.1 or later"),
        (ApiKey::ApiVersions, 0..=0, "upgrade kring"),
        (ApiKey::Produce, 9..=13, "does not offer Produce"),
    ] {
        let error = versions.pick(key, ours).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::UnsupportedVersion);
        assert!(error.to_string().contains(words), "{error}");
    }
}

#[test]
fn a_flood_of_empty_entries_is_refused_before_it_is_stored() {
    let mut body = Writer::new(true);
    body.raw(&[0; 5]);
    body.array(&[(); 100_000], |body, ()| body.raw(&[1, 1, 0]));
    body.raw(&[0; 5]);
    let (reply, allocated) = measure(|| ProduceReply::decode_frame(9, body.as_slice()));
    assert!(reply.unwrap_err().to_string().contains("more entries than its size allows"));
    assert!(allocated.bytes < 1000, "{allocated:?}");
}

#[test]
fn the_densest_real_replies_fit_the_memory_limit() {
    let mut body = Writer::new(true);
    body.raw(&[0; 9]);
    body.array(&[(); 50_000], |body, ()| body.raw(b"\x02t\x02\0\0\0\0\0\0\0\0"));
    body.no_tags();
    let (reply, _) = protocol::decode::<AddPartitionsToTxn>(3, body.as_slice()).unwrap();
    assert_eq!(reply.codes().filter(|&entry| entry == ("t", 0, Code::NONE)).count(), 50_000);
}

#[test]
fn a_tagged_field_cannot_read_past_its_size() {
    let mut reader = Reader::new(b"\x01\x00\x02abcd", true);
    assert!(reader.tags(|_, field| field.i32().map(drop)).is_err());
}

#[test]
fn varints_reach_their_limits_and_no_further() {
    let reader = |bytes| Reader::new(bytes, true);
    assert_eq!(reader(b"\xff\xff\xff\xff\x0f").uvarint(), Ok(u32::MAX));
    assert_eq!(reader(b"\xff\xff\xff\xff\x0f").varint(), Ok(i32::MIN));
    assert_eq!(reader(b"\xfe\xff\xff\xff\xff\xff\xff\xff\xff\x01").varlong(), Ok(i64::MAX));
    assert!(reader(b"\x80\x80\x80\x80\x10").uvarint().is_err());
    assert!(reader(b"\x80\x80\x80\x80\x10").varint().is_err());
    assert!(reader(b"\xff\xff\xff\xff\xff\xff\xff\xff\xff\x02").varlong().is_err());
}

#[test]
fn a_brokers_text_becomes_one_short_line() {
    assert_eq!(printable(b"no\r\n\x1b[2J\xff \xe2\x80\xaeok"), "no   [2J  ok");
    assert_eq!(printable("é".repeat(600).as_bytes()), "é".repeat(512) + "...");
}

#[test]
fn an_address_that_cannot_be_one_is_refused() {
    let find = |host: &str, port| {
        let mut body = Writer::new(true);
        body.raw(&[0; 16]);
        body.string(host);
        body.i32(port);
        body.no_tags();
        protocol::decode::<FindCoordinator>(3, body.as_slice())
            .map(|(reply, _)| reply)
            .map(|reply| reply.address.to_string())
    };
    assert_eq!(find("::1", 65_535), Ok("[::1]:65535".into()));
    for (host, port) in [("a\nb", 1), (&"a".repeat(256), 1), ("a", 65_536), ("a", -1)] {
        assert_eq!(find(host, port).unwrap_err().kind(), ErrorKind::Protocol, "{host}:{port}");
    }
}
