use std::future::{pending, ready};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::{Duration, SystemTime};

use super::mechanism::Mechanism;
use super::scram::{self, ScramAccount, ScramHash};
use super::{Exchange, Sasl, Step, Token};
use crate::protocol::Code;
use crate::security::secret::Credentials;
use crate::{Address, Error, ErrorKind, Result};

const HOUR: Duration = Duration::from_secs(3600);

/// Starts a login, and runs it up to its first message.
fn start(sasl: &Sasl) -> Result<(Exchange, String)> {
    let (mut exchange, step) = Exchange::start(sasl, &Address { host: "b".into(), port: 1 });
    let message = message(&mut exchange, step)?;
    Ok((exchange, message))
}

fn message(exchange: &mut Exchange, step: Step) -> Result<String> {
    match step {
        Step::Send(bytes) => Ok(String::from_utf8(bytes).unwrap()),
        Step::Run(job) => exchange.on_job(job()).and_then(|step| message(exchange, step)),
        Step::Done => panic!("the login ended early"),
    }
}

/// A whole OAUTHBEARER login. Gives the message that the broker accepted.
fn log_in(sasl: &Sasl) -> String {
    let (mut exchange, message) = start(sasl).unwrap();
    assert!(matches!(exchange.on_reply(b""), Ok(Step::Done)));
    message
}

#[track_caller]
fn assert_refused<T>(result: Result<T>, words: &str) {
    let Err(error) = result else { panic!("not refused with {words:?}") };
    assert_eq!(error.kind(), ErrorKind::Authentication, "{error}");
    assert!(error.to_string().contains(words), "{error}");
}

/// A provider that is told the number of its call.
fn numbered(give: impl Fn(usize) -> Result<Token, &'static str> + Send + Sync + 'static) -> Sasl {
    let calls = AtomicUsize::new(0);
    Sasl::oauth(move || ready(give(calls.fetch_add(1, SeqCst)).map_err(Into::into)))
        .provider_timeout(HOUR)
}

fn token(call: usize) -> Result<Token, &'static str> {
    Ok(Token::new(format!("t{call}"), SystemTime::now() + HOUR))
}

fn pencil() -> Arc<ScramAccount> {
    Arc::new(ScramAccount::new(ScramHash::Sha256, Credentials::new("user", "pencil")))
}

#[test]
fn plain_sends_the_user_and_password_once() {
    let (mut exchange, message) = start(&Sasl::plain("ann", "pä ss")).unwrap();
    assert_eq!(message, "\0ann\0pä ss");
    assert!(matches!(exchange.on_reply(b""), Ok(Step::Done)));
    assert_refused(exchange.on_reply(b""), "out of turn");
}

#[test]
fn credentials_that_cannot_be_sent_are_a_config_error() {
    for sasl in [Sasl::plain("", "p"), Sasl::plain("u", "a\0b"), Sasl::scram_sha_512("u", "")] {
        assert_eq!(sasl.check().unwrap_err().kind(), ErrorKind::Config);
    }
}

#[test]
fn scram_matches_the_example_of_rfc_7677() {
    let nonce = "rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0";
    let (hello, first) = scram::ClientFirst::new(pencil(), nonce[..20].into());
    assert_eq!(first, b"n,,n=user,r=rOprNGfwEbeRWgbNEkqO");
    let challenge = format!("r={nonce},s=W22ZaJ0SNY7soEsUEjb6gQ==,i=4096");
    let (proof, last) = hello.on_reply(challenge.as_bytes()).unwrap()();
    let expected = format!("c=biws,r={nonce},p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ=");
    assert_eq!(last, expected.as_bytes());
    proof.on_reply(b"v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=").unwrap();
}

#[test]
fn scram_escapes_the_user_and_never_repeats_a_nonce() {
    let sasl = Sasl::scram_sha_512("a=b,c", "p");
    let (first, second) = (start(&sasl).unwrap().1, start(&sasl).unwrap().1);
    assert!(first.starts_with("n,,n=a=3Db=2Cc,r="), "{first}");
    assert_ne!(first, second);
}

#[test]
fn scram_derives_a_key_once_for_each_salt() {
    let account = pencil();
    let key = |salt: &str| account.key((salt.into(), 4096));
    let first = key("AAAA");
    assert!(Arc::ptr_eq(&first, &key("AAAA")));
    assert_ne!(first, key("BBBB"));
}

#[test]
fn scram_refuses_a_broker_that_breaks_the_rules() {
    let sasl = Sasl::scram_sha_256("u", "p");
    let challenge = |template: &str| {
        let (mut exchange, first) = start(&sasl)?;
        let reply = template.replace("OURS", first.split_once("r=").unwrap().1);
        let step = exchange.on_reply(reply.as_bytes())?;
        message(&mut exchange, step).map(|_| exchange)
    };
    for (reply, words) in [
        ("r=foreign,s=AAAA,i=4096", "nonce"),
        ("r=OURS,s=AAAA,i=4096", "nonce"),
        ("r=OURSx,s=!,i=4096", "salt"),
        ("r=OURSx,s=AAAA,i=4095", "4095 iterations"),
        ("r=OURSx,s=AAAA,i=1000001", "1000001 iterations"),
        ("r=OURSx,s=AAAA,i=-1", "-1 iterations"),
        ("m=must,r=OURSx,s=AAAA,i=4096", "lacks"),
        ("", "lacks"),
        ("e=unknown\nuser", "said unknown user"),
        ("e=unknown\u{202e}user", "said unknown user"),
    ] {
        assert_refused(challenge(reply), words);
    }
    for (reply, words) in [("v=AAAA", "signature"), ("v=", "signature"), ("e=no", "said no")] {
        let mut exchange = challenge("r=OURSx,s=AAAA,i=4096").unwrap();
        assert_refused(exchange.on_reply(reply.as_bytes()), words);
    }
}

#[test]
fn a_token_goes_out_with_its_extensions() {
    let expiry = SystemTime::now() + HOUR;
    let sasl = numbered(move |_| Ok(Token::new("t\r\n", expiry).extension("pool", "p-1")));
    assert_eq!(log_in(&sasl), "n,,\x01auth=Bearer t\x01pool=p-1\x01\x01");
}

#[test]
fn many_logins_share_one_call_of_the_provider() {
    let sasl = numbered(token);
    thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| assert!(log_in(&sasl.clone()).contains("Bearer t0")));
        }
    });
}

#[test]
fn a_refused_token_is_replaced_and_not_quoted() {
    let sasl = numbered(token);
    assert_refused(start(&sasl).unwrap().0.on_reply(b"bad t0!"), "with bad [hidden]!");
    assert!(start(&sasl).unwrap().1.contains("Bearer t1"), "dropped before the verdict");
    assert!(log_in(&sasl).contains("Bearer t2"));
}

#[test]
fn a_password_or_an_extension_is_not_quoted_from_an_error_message() {
    let token = || Token::new("jwt", SystemTime::now() + HOUR).extension("pool", "hunter2");
    for sasl in [Sasl::plain("ada", "hunter2"), numbered(move |_| Ok(token()))] {
        let exchange = start(&sasl).unwrap().0;
        let error = exchange.refused(Code::SASL_AUTHENTICATION_FAILED, b"not hunter2");
        assert!(error.to_string().contains("(not [hidden])"), "{error}");
    }
}

#[test]
fn a_long_token_is_not_quoted_from_an_error_message() {
    let sasl = numbered(|_| Ok(Token::new("jwt".repeat(400), SystemTime::now() + HOUR)));
    let message = format!("bad\n{}!", "jwt".repeat(400));
    let error =
        start(&sasl).unwrap().0.refused(Code::SASL_AUTHENTICATION_FAILED, message.as_bytes());
    assert!(error.to_string().contains("(bad [hidden]!)"), "{error}");
}

#[test]
fn the_old_token_serves_while_the_provider_fails() {
    let sasl = numbered(|call| if call == 1 { Err("down") } else { token(call) });
    drop(start(&sasl));
    assert!(log_in(&sasl).contains("Bearer t0"));
    assert!(log_in(&sasl).contains("Bearer t2"));
}

#[test]
fn a_provider_that_fails_is_named_and_asked_again() {
    let later = SystemTime::now() + HOUR;
    let sasl = numbered(move |call| match call {
        0 => Err("no route"),
        1 => panic!("a bug in the provider"),
        2 => Ok(Token::new("t", SystemTime::UNIX_EPOCH)),
        3 => Ok(Token::new("a\x01b", later)),
        4 => Ok(Token::new("t", later).extension("auth", "v")),
        5 => Ok(Token::new("t", later).extension("k", "a\x01b")),
        _ => token(call),
    });
    for words in ["failed: no route", "panicked", "expired", "not ASCII", "legal name", "value"] {
        assert_refused(start(&sasl), words);
    }
    assert!(log_in(&sasl).contains("Bearer t6"));
}

#[test]
fn a_provider_that_hangs_or_blocks_meets_its_deadline() {
    let (_release, released) = mpsc::channel::<()>();
    let released = Mutex::new(released);
    let blocks = numbered(move |_| released.lock().unwrap().recv().or(Err("end")).and(token(0)));
    for sasl in [blocks, Sasl::oauth(pending)] {
        let sasl = sasl.provider_timeout(Duration::from_millis(10));
        assert_refused(start(&sasl), "gave no token within 10ms");
    }
}

/// A provider whose first `count` calls block until they are released, and how to release them.
/// It has been asked that often, and each call is given up.
fn blocked(count: usize) -> (Sasl, mpsc::Sender<()>) {
    let ((entering, entered), (release, released)) = (mpsc::channel(), mpsc::channel());
    let released = Mutex::new(released);
    let sasl = numbered(move |call| {
        if call < count {
            entering.send(()).unwrap();
            let _ = released.lock().unwrap().recv();
        }
        token(call)
    });
    for _ in 0..count {
        let brief = sasl.clone().provider_timeout(Duration::from_millis(1));
        assert_refused(start(&brief), "gave no token within 1ms");
        entered.recv().unwrap();
    }
    (sasl, release)
}

fn await_calls(sasl: &Sasl) {
    let Mechanism::OAuth { provider, .. } = &sasl.0 else { unreachable!() };
    while Arc::strong_count(provider) > 1 {
        thread::sleep(Duration::from_millis(1));
    }
}

#[test]
fn a_call_that_blocks_is_given_up_and_its_late_token_replaces_no_newer_one() {
    let (sasl, release) = blocked(1);
    assert!(log_in(&sasl).contains("Bearer t1"));
    drop(release);
    await_calls(&sasl);
    assert!(log_in(&sasl).contains("Bearer t1"));
}

#[test]
fn a_late_token_serves_if_none_is_newer() {
    let (sasl, release) = blocked(1);
    drop(release);
    await_calls(&sasl);
    assert!(log_in(&sasl).contains("Bearer t0"));
}

#[test]
fn a_provider_with_eight_blocked_calls_gets_no_more_until_they_return() {
    let (sasl, release) = blocked(8);
    // The timeout is an hour, so these do not wait.
    (0..20).for_each(|_| assert_refused(start(&sasl), "has not returned from 8 calls"));
    drop(release);
    await_calls(&sasl);
    assert!(start(&sasl).unwrap().1.contains("Bearer t7"), "the newest of the late tokens");
    assert!(log_in(&sasl).contains("Bearer t8"));
}

#[test]
fn the_last_token_is_not_quoted_from_a_providers_error() {
    let has_served = Arc::new(AtomicBool::new(false));
    let seen = has_served.clone();
    let sasl = numbered(move |_| match seen.load(SeqCst) {
        false => Ok(Token::new("hunter2", SystemTime::now() + Duration::from_millis(50))),
        true => Err("cannot trade hunter2"),
    });
    // A stall lets the token expire before it is used, and only costs another round.
    assert!((0..1000).any(|_| start(&sasl).is_ok()));
    has_served.store(true, SeqCst);
    thread::sleep(Duration::from_millis(60));
    assert_refused(start(&sasl), "failed: cannot trade [hidden]");
}

#[test]
fn a_job_that_could_not_start_is_not_taken_for_a_refusal() {
    let (mut exchange, _) =
        Exchange::start(&numbered(token), &Address { host: "b".into(), port: 1 });
    let blocked = Error::new(ErrorKind::Connection, "blocked");
    assert_eq!(exchange.on_job(Err(blocked.clone())).err(), Some(blocked));
}

#[test]
fn a_token_is_renewed_before_it_expires() {
    let (renewed_early, seen) = mpsc::channel();
    let last_expiry = Mutex::new(SystemTime::UNIX_EPOCH);
    let sasl = numbered(move |_| {
        let (now, mut expiry) = (SystemTime::now(), last_expiry.lock().unwrap());
        if now + Duration::from_millis(10) < *expiry {
            renewed_early.send(()).unwrap();
        }
        *expiry = now + Duration::from_millis(200);
        Ok(Token::new("t", *expiry))
    });
    // A stall lets a token expire, and only costs another round.
    let renewed = (0..20_000).any(|_| {
        let _ = start(&sasl).and_then(|(mut exchange, _)| exchange.on_reply(b""));
        seen.recv_timeout(Duration::from_millis(5)).is_ok()
    });
    assert!(renewed);
}
