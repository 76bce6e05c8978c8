//! One property that has run on into the next.

use kring::internal::{property_names, settings};
use kring::{Config, KeyStore};
use kring_engine::security::shown_id;

use crate::support::{SECRET, assert_refused, local, parse, shown};

const SECRET_KEYS: &str = "sasl.password ssl.key.password ssl.keystore.password ssl.key.pem \
    ssl.truststore.password ssl.keystore.key sasl.jaas.config sasl.oauthbearer.client.secret \
    sasl.oauthbearer.config basic.auth.user.info schema.registry.basic.auth.user.info \
    bearer.auth.token";

/// Values that end in a secret property, by each way of joining them.
fn values() -> Vec<String> {
    let mut values = vec![format!("a,SASL_PASSWORD={SECRET}"), format!("a;password = {SECRET}")];
    for key in SECRET_KEYS.split(' ') {
        for (joint, sign) in [(",", "="), (" ", "="), (";", ":"), ("", " "), ("\n", " = ")] {
            values.push(format!("a{joint}{key}{sign}{SECRET}"));
        }
    }
    values
}

#[test]
fn no_key_gives_away_a_secret_property_in_its_value() {
    let login = "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\nsasl.username=a\n\
        sasl.password=b\nbootstrap.servers=c";
    let login = parse(login).unwrap();
    for value in values() {
        for key in property_names().map(|name| name.replace('*', "x")) {
            let printed = match login.clone().set(&key, &value) {
                Ok(config) => format!("{config} {:?} {:?}", config.notices(), settings(&config)),
                Err(error) => format!("{error:?}"),
            };
            assert!(!printed.contains(SECRET), "{key}: {printed}");
        }
        for key in ["client.id", "transactional.id", "sasl.username", "ssl.ca.location"] {
            assert_refused(local().set(key, &value), &format!("{key} holds a password"));
        }
    }
    assert_refused(parse("\nclient.id=a,sasl.password=s3cret"), "line 2: client.id holds a pass");
}

#[test]
fn a_secret_property_in_a_methods_value_is_neither_used_nor_printed() {
    for value in values() {
        for config in [local().client_id(&value), Config::new(&value)] {
            assert_refused(settings(&config), "holds a password");
            let printed = format!("{config} {config:?} {:?}", config.notices());
            assert!(!printed.contains(SECRET), "{printed}");
        }
        assert_eq!(shown_id(&value), "[hidden]");
        assert!(!format!("{:?}", KeyStore::path(&value)).contains(SECRET));
        assert_refused(Config::from_properties(&value), "takes a path");
    }
}

#[test]
fn a_stray_backslash_does_not_take_in_the_next_property() {
    for first in ["client.id", "transactional.id", "bootstrap.servers", "group.id", "sasl.username"]
    {
        for next in SECRET_KEYS.split(' ').chain(["security.protocol"]) {
            for sign in ["=", ": ", " "] {
                let text = format!("buffer.memory=1\n{first}=a\\\nb\\\n  {next}{sign}{SECRET}");
                // A skipped key's value is never printed, and only `=` tells these from hosts.
                let is_pattern = !property_names().any(|name| name == next);
                match (is_pattern && sign != "=", first) {
                    (false, _) => assert_refused(parse(&text), "line 3: ends with a backslash"),
                    (true, "group.id" | "sasl.username") => {
                        assert!(!parse(&text).unwrap().to_string().contains(SECRET))
                    }
                    (true, _) => assert_refused(parse(&text), "holds a password"),
                }
            }
        }
    }
    assert_refused(parse("client.id=a\\\nmy.db.password=s3cret"), "line 1: client.id holds");
}

#[test]
fn values_that_only_look_alike_are_kept() {
    for id in ["a b", "a=b", "app=secrets,env=prod", "password-reset", "secret:1", "my.passwords"] {
        let config = local().set("client.id", id).unwrap();
        assert_eq!(settings(&config).unwrap().client_id, id);
        assert_eq!(shown(&config, "client.id"), id);
    }
    let brokers = "bootstrap.servers=secret:1,\\\n debug:2,\\\n metrics.example.test:3,\\\n b.test";
    assert_eq!(settings(&parse(brokers).unwrap()).unwrap().bootstrap.len(), 4);
    for (key, value) in [
        ("sasl.jaas.config", "OAuthBearerLoginModule required \\\n ssl.truststore.password='a';"),
        ("sasl.oauthbearer.config", "clientId=a clientSecret=b"),
        ("sasl.password", "my.password=secret="),
    ] {
        assert_eq!(shown(&parse(&format!("{key}={value}")).unwrap(), key), "[hidden]");
    }
}

#[test]
fn an_id_that_may_hold_an_unknown_property_is_hidden() {
    for key in ["client.id", "transactional.id"] {
        assert_eq!(shown(&local().set(key, "a pin=s3cret").unwrap(), key), "[hidden]");
    }
}
