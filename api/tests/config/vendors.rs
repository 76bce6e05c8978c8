//! Files shaped like those that vendors hand out.

use kring::internal::settings;
use kring::{Config, Error, Partitioner, Sasl};
use kring_engine::Settings;

use crate::support::{assert_notice, assert_refused, login, samples, shown};

fn sample(name: &str) -> Result<Config, Error> {
    Config::from_properties(samples().join(format!("{name}.properties")))
}

/// The settings apart from TLS, which would need the vendor's stores or this host's roots.
fn without_tls(config: Config) -> Settings {
    assert_eq!(shown(&config, "security.protocol"), "SASL_SSL");
    let mut keys = config.effective().into_iter().filter(|(key, _)| key.starts_with("ssl."));
    let config = keys.try_fold(config, |config, (key, _)| config.set(key, "")).unwrap();
    settings(&config.set("security.protocol", "SASL_PLAINTEXT").unwrap()).unwrap()
}

#[test]
fn confluent_cloud_in_both_dialects() {
    let java = sample("confluent-java").unwrap();
    assert_notice(&java, "client.dns.lookup, schema.registry.url, session.timeout.ms");
    assert_eq!(java.notices().len(), 1);
    let (java, librdkafka) =
        (without_tls(java), without_tls(sample("confluent-librdkafka").unwrap()));
    for settings in [&java, &librdkafka] {
        assert_eq!(settings.bootstrap[0].to_string(), "pkc-1.eu-west-1.example.test:9092");
        assert_eq!(login(settings), ("PLAIN", "|KEY7|s3cret+/Ab".into()));
        assert!(settings.idempotence);
    }
    assert_eq!(java.client_id, "café-orders");
    assert!(matches!(java.partitioner, Partitioner::Murmur2));
    assert!(matches!(librdkafka.partitioner, Partitioner::Crc32));
}

#[test]
fn event_hubs_with_its_connection_string() {
    let settings = without_tls(sample("event-hubs").unwrap());
    let message = "|$ConnectionString|Endpoint=sb://orders.servicebus.example.test/;\
        SharedAccessKeyName=send;SharedAccessKey=s3cret=";
    assert_eq!(login(&settings), ("PLAIN", message.into()));
    assert_eq!((settings.max_request_size, settings.max_record_size), (1_000_000, 1_000_000));
}

#[test]
fn msk_iam_in_both_forms_or_with_a_provider_in_code() {
    assert_notice(&sample("msk-iam").unwrap(), "AWS_MSK_IAM is sent as OAUTHBEARER");
    let exposed = sample("msk-iam").unwrap().set("security.protocol", "SASL_PLAINTEXT").unwrap();
    assert_notice(&exposed, "the token is sent without TLS");
    for name in ["msk-iam", "msk-oauth"] {
        let config = sample(name).unwrap().bootstrap("b-1:9098");
        let config = config.sasl(Sasl::oauth(|| async { Err("never called".into()) }));
        assert_eq!(login(&without_tls(config)).0, "OAUTHBEARER");
    }
}

#[test]
fn aiven_with_its_stores_in_both_dialects() {
    for (name, trust, partitioner) in [
        ("aiven-java", "client.truststore.jks", "murmur2_random"),
        ("aiven-librdkafka", "ca.pem", "consistent_random"),
    ] {
        let config = sample(name).unwrap();
        assert_eq!(shown(&config, "security.protocol"), "SSL");
        assert_eq!(shown(&config, "partitioner"), partitioner);
        assert_refused(settings(&config), trust);
    }
}

#[test]
fn strimzi_with_colons_and_continued_lines() {
    let config = sample("strimzi").unwrap();
    assert_notice(&config, "group.id, ssl.client.auth");
    assert_eq!(shown(&config, "ssl.truststore.location"), "ca.p12");
    let (mechanism, hello) = login(&without_tls(config));
    assert_eq!(mechanism, "SCRAM-SHA-512");
    assert!(hello.starts_with("n,,n=orders,"), "{hello}");
}
