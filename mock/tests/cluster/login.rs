//! SASL.

use std::num::NonZeroU32;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use kafka_protocol::messages::{SaslAuthenticateRequest, SaslHandshakeRequest};
use kring_mock::{Cluster, Mechanism, Sasl, ScramLie};
use ring::{digest, hmac, pbkdf2};

use crate::conformance::client::Client;
use crate::conformance::requests::*;
use crate::world::{World, ms, one};

const ALICE: &str = "\0alice\0secret";
const SCRAM_FIRST_BARE: &str = "n=alice,r=ours";

fn users() -> Sasl {
    Sasl::new().user("alice", "secret").user("bob", "hidden").token("alice", "token")
}

fn start(sasl: Sasl) -> (World, Client) {
    World::with_client(Cluster::builder().sasl(sasl))
}

fn handshake(client: &mut Client, mechanism: &str) -> Result<(), i16> {
    let request = SaslHandshakeRequest::default().with_mechanism(text(mechanism));
    unless(client.call(1, &request).error_code, ())
}

/// The server's next message, and the session's lifetime.
fn say(client: &mut Client, message: &str) -> Result<(String, i64), i16> {
    let request = SaslAuthenticateRequest::default().with_auth_bytes(message.to_owned().into());
    let response = client.call(2, &request);
    let answer = String::from_utf8(response.auth_bytes.into()).unwrap();
    unless(response.error_code, (answer, response.session_lifetime_ms))
}

fn plain(client: &mut Client, message: &str) -> Result<i64, i16> {
    handshake(client, "PLAIN")?;
    say(client, message).map(|(_, lifetime)| lifetime)
}

fn scram_first(client: &mut Client) -> String {
    handshake(client, "SCRAM-SHA-256").unwrap();
    say(client, &format!("n,,{SCRAM_FIRST_BARE}")).unwrap().0
}

/// Logs in with `nonce_prefix` put before the combined nonce, and says whether the server's signature is right.
fn scram(sasl: Sasl, password: &str, nonce_prefix: &str) -> Result<bool, i16> {
    let (_world, mut client) = start(sasl.scram_iterations(2));
    let server_first = scram_first(&mut client);
    let fields: Vec<_> = server_first.split(',').map(|field| &field[2..]).collect();
    let (salt, iterations) =
        (BASE64.decode(fields[1]).unwrap(), fields[2].parse::<NonZeroU32>().unwrap());
    let mut salted = [0; 32];
    pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA256, iterations, &salt, password.as_bytes(), &mut salted);
    let mac = |key: &[u8], text: &str| {
        hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), text.as_bytes()).as_ref().to_vec()
    };
    let unproven = format!("c=biws,r={nonce_prefix}{}", fields[0]);
    let transcript = format!("{SCRAM_FIRST_BARE},{server_first},{unproven}");
    let key = mac(&salted, "Client Key");
    let signature = mac(digest::digest(&digest::SHA256, &key).as_ref(), &transcript);
    let proof: Vec<_> = key.iter().zip(signature).map(|(a, b)| a ^ b).collect();
    let (last, _) = say(&mut client, &format!("{unproven},p={}", BASE64.encode(proof)))?;
    Ok(last[2..] == BASE64.encode(mac(&mac(&salted, "Server Key"), &transcript)))
}

#[test]
fn only_one_api_versions_may_come_before_a_login() {
    let (world, mut client) = start(users());
    client.send(11, &one("a"));
    assert!(client.is_closed());
    let mut client = world.client(0);
    client.call(3, &api_versions());
    client.send(3, &api_versions());
    assert!(client.is_closed());
    let mut client = world.client(0);
    assert_eq!((plain(&mut client, ALICE), client.produce(&one("a"))), (Ok(0), Ok(0)));
}

#[test]
fn a_refusal_is_sent_and_the_connection_closed() {
    let (world, mut client) = start(users().mechanisms([Mechanism::Plain]));
    assert_eq!((plain(&mut client, "\0alice\0hidden"), client.is_closed()), (Err(58), true));
    let mut client = world.client(0);
    assert_eq!((handshake(&mut client, "OAUTHBEARER"), client.is_closed()), (Err(33), true));
    assert_eq!(handshake(&mut World::plain().1, "PLAIN"), Err(34));
}

#[test]
fn scram_demands_the_password_and_the_exact_nonce() {
    assert_eq!(scram(users(), "secret", ""), Ok(true));
    assert_eq!(scram(users(), "wrong", ""), Err(58));
    assert_eq!(scram(users(), "secret", "ours"), Err(58));
}

#[test]
fn scram_misbehaves_as_told() {
    assert_eq!(scram(users().scram_lie(ScramLie::WrongSignature), "secret", ""), Ok(false));
    let first = |sasl| scram_first(&mut start(sasl).1);
    assert!(first(users()).starts_with("r=ours") && first(users()).ends_with(",i=4096"));
    assert!(!first(users().scram_lie(ScramLie::ForeignNonce)).starts_with("r=ours"));
    assert!(first(users().scram_iterations(u32::MAX)).ends_with(",i=4294967295"));
}

#[test]
fn a_bad_token_is_explained_before_it_fails() {
    let (world, mut client) = start(users());
    handshake(&mut client, "OAUTHBEARER").unwrap();
    assert!(
        say(&mut client, "n,,\x01auth=Bearer new\x01\x01").unwrap().0.contains("invalid_token")
    );
    assert_eq!(say(&mut client, "\x01"), Err(58));

    world.set_sasl(users().token("bob", "new")).unwrap();
    let mut client = world.client(0);
    handshake(&mut client, "OAUTHBEARER").unwrap();
    assert_eq!(
        say(&mut client, "n,,\x01auth=Bearer new\x01pool=a\x01\x01"),
        Ok((String::new(), 0))
    );
    let login = world.logins().pop().unwrap();
    assert_eq!((login.user.as_str(), login.extensions), ("bob", vec![("pool".into(), "a".into())]));
}

#[test]
fn a_session_ends_unless_its_owner_renews_it() {
    let (world, mut client) = start(users().session_lifetime(ms(5000)));
    assert_eq!(plain(&mut client, ALICE), Ok(5000));
    world.sleep(ms(4000));
    plain(&mut client, ALICE).unwrap();
    world.sleep(ms(4000));
    assert_eq!(client.produce(&one("a")), Ok(0));
    world.sleep(ms(1001));
    client.send(11, &one("b"));
    assert!(client.is_closed());

    let mut client = world.client(0);
    plain(&mut client, ALICE).unwrap();
    assert_eq!(plain(&mut client, "\0bob\0hidden"), Err(58));
}

#[test]
fn settings_print_no_secret() {
    let printed = format!("{:?}", Cluster::builder().sasl(users().token("bob", "t0ken")));
    assert!(!printed.contains("secret") && !printed.contains("t0ken"), "{printed}");
}

#[test]
fn an_overlapping_request_runs_only_behind_a_good_login() {
    for (message, log) in [(ALICE, "a"), ("\0alice\0wrong", "")] {
        let builder = Cluster::builder().sasl(users()).overlap_requests(true);
        let (world, mut client) = World::with_client(builder);
        handshake(&mut client, "PLAIN").unwrap();
        world.set_broker_delay(0, ms(400)).unwrap();
        client.send(2, &SaslAuthenticateRequest::default().with_auth_bytes(message.into()));
        client.send(11, &one("a"));
        client.receive::<SaslAuthenticateRequest>(2).unwrap();
        assert_eq!((client.is_closed(), world.now()), (log.is_empty(), ms(400)));
        assert_eq!(world.log(), log);
    }
}
