//! Error codes have Kafka's names, and read as sentences.

use kafka_protocol::ResponseError;
use kring_engine::ErrorKind;
use kring_engine::protocol::Code;

#[test]
fn every_named_code_has_kafkas_number() {
    let mut named = 0;
    for number in (-1..200).filter(|&number| number != 0) {
        let ours = format!("{:?}", Code(number));
        let name = ours.split(',').next().unwrap().replace('_', "");
        if name != "UNRECOGNIZED" {
            let theirs = ResponseError::try_from_code(number).unwrap();
            assert_eq!(name, format!("{theirs:?}").to_uppercase());
            named += 1;
        }
    }
    assert!(named > 50);
}

#[test]
fn an_error_gives_the_context_the_remedy_and_the_code() {
    let error = Code::GROUP_AUTHORIZATION_FAILED.error("cannot commit offsets");
    assert_eq!((error.kind(), error.broker_code()), (ErrorKind::Authorization, Some(30)));
    assert_eq!(
        error.to_string(),
        "cannot commit offsets: access to the consumer group is denied; grant this principal \
         Read on it (GROUP_AUTHORIZATION_FAILED, code 30)"
    );
    let unknown = Code(9999).error("cannot write");
    assert_eq!((unknown.kind(), unknown.broker_code()), (ErrorKind::Broker, Some(9999)));
}
