//! What private CAs issue, made by `openssl` and `keytool`, and tried with Java and with kring.

mod brokers;
mod clients;
mod pki;
mod trial;
