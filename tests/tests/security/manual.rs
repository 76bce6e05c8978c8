//! Each file of docs/servers.md, with only its hosts and paths replaced.

use std::fs;

use kring::{Producer, Record, internal};
use kring_mock::{Cluster, Sasl, Tls};
use kring_tests::http::HttpServer;
use kring_tests::kafka::{PATIENCE, repository};
use kring_tests::server::{EVENT_HUBS, REDPANDA};

use crate::formats::{CIPHERS, PASSWORD, pkcs12};
use crate::pki::Authority;

#[test]
fn each_file_of_the_manual_works() {
    let (ca, directory) = (Authority::new("ca"), tempfile::tempdir().unwrap());
    let path = |name: &str| directory.path().join(name).display().to_string();
    let jaas = format!("ScramLoginModule required username=\"orders\" password=\"{PASSWORD}\";\n");
    fs::write(path("sasl.jaas.config"), jaas).unwrap();
    fs::write(path("ca.pem"), ca.pem()).unwrap();
    fs::write(path("client.p12"), pkcs12(Some(&ca.issue("orders")), &[], CIPHERS[0])).unwrap();
    let tokens =
        HttpServer::start(None, |_| (200, r#"{"access_token":"t","expires_in":600}"#.into()));

    let page = fs::read_to_string(repository().join("docs/servers.md")).unwrap();
    let files =
        Vec::from_iter(page.split("```properties").skip(1).flat_map(|it| it.split("```").next()));
    assert_eq!(files.len(), 9);
    for file in files {
        let file =
            file.replace("SECRET", PASSWORD).replace("https://login.example.com", &tokens.url);
        let file = file
            .replace("=ca.pem", &format!("={}", path("ca.pem")))
            .replace("/mnt/user", &path(""));
        let file = file.replace("client.p12", &path("client.p12"));
        let config = internal::parse_properties(file.as_bytes()).expect(&file);
        // In place of the system's roots.
        let config = config.set("ssl.truststore.certificates", ca.pem()).unwrap();
        if file.contains("AWS_MSK_IAM") {
            assert_eq!(
                internal::settings(&config).unwrap().security.sasl.unwrap().mechanism(),
                "OAUTHBEARER"
            );
            continue;
        }

        let connection = file.split('"').find(|part| part.starts_with("Endpoint="));
        let users = Sasl::new().user("orders", PASSWORD).token("orders", "t");
        let users =
            connection.into_iter().fold(users, |it, text| it.user("$ConnectionString", text));
        let broker = ca.issue("127.0.0.1");
        let (builder, tls) =
            (Cluster::builder(), Tls::new(broker.chain_pem(), broker.key.serialize_pem()));
        let builder = match file.contains("SASL_SSL") {
            true => builder.tls(tls).sasl(users),
            false => builder.tls(tls.client_ca(ca.pem())),
        };
        let cluster = builder.start().unwrap();
        connection.map_or(&REDPANDA, |_| &EVENT_HUBS).imitate(&cluster);
        let config = config.bootstrap(cluster.bootstrap_servers()).connect_timeout(PATIENCE);
        let producer = Producer::connect(config).wait().expect(&file);
        let receipt = producer.send(Record::to(&producer.topic("t").unwrap()).value("a")).wait();
        assert_eq!(receipt.unwrap().wait().expect(&file).offset, Some(0));
    }
}
