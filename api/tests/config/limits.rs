use std::time::Duration;

use kring::internal::{property_names, settings};
use kring::{Acks, Compression, Config};
use kring_engine::security::shown_id;

use crate::support::{assert_refused, local};

#[test]
fn addresses_are_read_in_every_usual_form() {
    let list = " a:1, b ,,[::1]:2,[fe80::1%eth0] PLAINTEXT://c_d.e:3/\nINTERNAL://10.0.0.1,";
    let brokers = settings(&Config::new(list)).unwrap().bootstrap;
    assert_eq!(
        Vec::from_iter(brokers.iter().map(ToString::to_string)),
        ["a:1", "b:9092", "[::1]:2", "[fe80::1%eth0]:9092", "c_d.e:3", "10.0.0.1:9092"]
    );
    assert_eq!(brokers[2].host, "::1");
}

#[test]
fn a_bad_address_is_refused_with_its_fault() {
    for (list, words) in [
        ("", "names no broker"),
        (" , ", "names no broker"),
        ("a:0", "1 to 65535"),
        ("a:65536", "1 to 65535"),
        ("a:", "1 to 65535"),
        (":9092", "no valid host"),
        ("a 9092", "port with no host"),
        ("\"a:9092\"", "address"),
        ("::1:9092", "no brackets"),
        ("a:1;b:2", "several colons"),
        ("[::1", "closing bracket"),
        ("[a]:1", "no IPv6 address"),
        ("[::1]9092", "no colon"),
        ("https://a:443", "HTTP"),
        ("a:1,kafka://me:s3cret@b:1", "address 2 holds a login"),
        ("SSL://a:9093", "security.protocol=SSL"),
        ("sasl_plaintext://a", "security that is not configured"),
    ] {
        assert_refused(settings(&Config::new(list)), words);
    }
}

#[test]
fn idempotence_rules_out_weaker_delivery() {
    for (config, words) in [
        (local().acks(Acks::Leader), "acks=all"),
        (local().acks(Acks::None), "acks=all"),
        (local().retries(0), "retries"),
        (local().max_in_flight(6), "at most 5"),
    ] {
        assert_refused(settings(&config), words);
        assert!(!settings(&config.idempotence(false)).unwrap().idempotence);
    }
}

#[test]
fn each_size_holds_up_to_its_limit_and_no_further() {
    type Method = fn(Config, usize) -> Config;
    let limits: [(&str, Method, usize, usize); 8] = [
        ("shards", Config::shards, 1, 256),
        ("batch_size", Config::batch_size, 1, 64 << 20),
        ("max_record_size", Config::max_record_size, 1, 512 << 20),
        ("max_request_size", Config::max_request_size, 1, 1 << 30),
        ("memory_budget", Config::memory_budget, 64 << 10, 1 << 42),
        ("max_in_flight", |c, n| c.idempotence(false).max_in_flight(n), 1, 1_000_000),
        ("send_buffer", Config::send_buffer, 1, 1 << 30),
        ("receive_buffer", Config::receive_buffer, 1, 1 << 30),
    ];
    for (name, method, least, most) in limits {
        for (inside, outside) in [(least, least - 1), (most, most + 1)] {
            settings(&method(local(), inside)).unwrap();
            assert_refused(settings(&method(local(), outside)), name);
        }
    }
    settings(&local().client_id("x".repeat(32_767))).unwrap();
    assert_refused(settings(&local().client_id("x".repeat(32_768))), "client_id");
}

#[test]
fn times_are_bounded_and_leave_room_to_send() {
    let second = Duration::from_secs(1);
    assert_refused(settings(&local().request_timeout(Duration::ZERO)), "request_timeout");
    assert_refused(settings(&local().delivery_timeout(Duration::MAX)), "delivery_timeout");
    assert_refused(settings(&local().spin(Duration::MAX)), "spin");
    assert_refused(settings(&local().linger(Duration::MAX)), "linger is");
    assert_refused(settings(&local().request_timeout(Duration::MAX)), "request_timeout");
    assert_refused(settings(&local().keepalive(second / 2)), "keepalive");
    assert_refused(settings(&local().linger(second).delivery_timeout(second)), "shorter than");

    let slow = settings(&local().retry_backoff(3 * second).reconnect_backoff(4 * second)).unwrap();
    assert_eq!((slow.retry_backoff_max, slow.reconnect_backoff_max), (3 * second, 4 * second));
}

#[test]
fn cores_give_the_number_of_shards() {
    assert_eq!(settings(&local().cores([2, 3])).unwrap().shards, 2);
    assert_eq!(settings(&local().cores([2, 3]).shards(2)).unwrap().cores, [2, 3]);
    assert_refused(settings(&local().shards(1).cores([2, 3])), "one core for each shard");
    assert_refused(settings(&local().cores([2, 2])), "twice");
    assert_refused(settings(&local().cores([1024])), "1023");
}

#[test]
fn too_many_cores_are_refused_however_many() {
    assert_eq!(settings(&local().cores(0..256)).unwrap().shards, 256);
    for config in [
        local().cores(0..257),
        local().cores(0..usize::MAX),
        local().cores(std::iter::repeat(0)).shards(1),
        local().set("kring.cores", "0-1023").unwrap(),
    ] {
        assert_refused(settings(&config), "cores (kring.cores) lists more than 256");
    }
}

#[test]
fn the_exit_waits_ten_seconds_unless_told_otherwise() {
    let wait = |config: Config| settings(&config).map(|s| s.exit_timeout.as_millis());
    assert_eq!(wait(local()), Ok(10_000));
    assert_eq!(wait(local().exit_timeout(Duration::ZERO)), Ok(0));
    assert_eq!(wait(local().set("kring.exit.timeout.ms", "0").unwrap()), Ok(0));
    assert_eq!(wait(local().set("kring.exit.timeout.ms", "2500").unwrap()), Ok(2500));
    assert_refused(wait(local().exit_timeout(Duration::MAX)), "exit_timeout");
    assert_refused(local().set("kring.exit.timeout.ms", "-1"), "milliseconds");
}

#[test]
fn no_error_repeats_a_huge_value() {
    for huge in ["x", "9", "é "].map(|part| part.repeat(40_000)) {
        for key in property_names().map(|name| name.replace('*', "x")) {
            let tls = local().set("security.protocol", "SSL").unwrap();
            if let Err(error) = tls.set(&key, &huge).and_then(|config| settings(&config)) {
                assert_refused(Err::<(), _>(error), "");
            }
        }
        assert_refused(local().set(&huge, "1"), "unknown key");
        assert_refused(Config::from_properties(&huge), "no such file");
        assert_eq!(shown_id(&huge), "[too long to show]");
    }
}

#[test]
fn a_level_must_suit_its_codec() {
    let with = |codec, level| settings(&local().compression(codec).compression_level(level));
    assert_eq!(with(Compression::Zstd, 10).unwrap().compression_level, Some(10));
    assert_eq!(with(Compression::Gzip, 12).unwrap().compression_level, Some(9));
    assert_refused(with(Compression::Gzip, 13), "0 to 9");
    assert_refused(with(Compression::Snappy, 1), "no levels");
}
