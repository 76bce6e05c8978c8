//! A directory of keys and certificates, each named by its file's stem.

use std::fs;
use std::process::Command;

use kring_tests::kafka::output;
use tempfile::TempDir;

pub const PASSWORD: &str = "store-secret";
pub const CA: &str = "basicConstraints=critical,CA:true;keyUsage=critical,keyCertSign,cRLSign";
pub const HOST: &str = "subjectAltName=DNS:broker.kafka.test";

pub struct Pki(TempDir);

impl Pki {
    /// With the CA `root`, and the broker's certificate `good`.
    pub fn new() -> Self {
        let pki = Self(tempfile::tempdir().unwrap());
        pki.issue("root", "", CA, "");
        pki.issue("good", "root", HOST, "");
        pki
    }

    pub fn path(&self, file: &str) -> String {
        self.0.path().join(file).display().to_string()
    }

    /// Makes `NAME.key`, such as `RSA:2048`, `EC:P-384` or `ED448`.
    pub fn key(&self, name: &str, kind: &str) {
        let options = match kind.split_once(':') {
            Some(("EC", curve)) => format!("EC -pkeyopt ec_paramgen_curve:{curve}"),
            Some((rsa, bits)) => format!("{rsa} -pkeyopt rsa_keygen_bits:{bits}"),
            None => kind.into(),
        };
        self.openssl(&format!("genpkey -out {name}.key -algorithm {options}"));
    }

    /// Makes `NAME.pem`, for a P-256 key unless one was made. With no issuer it signs itself, and
    /// with no extensions it is of version 1.
    pub fn issue(&self, name: &str, issuer: &str, extensions: &str, options: &str) {
        if !fs::exists(self.path(&format!("{name}.key"))).unwrap() {
            self.key(name, "EC:P-256");
        }
        let mut command = format!("x509 -new -subj /CN={name} -out {name}.pem -days 30 {options}");
        command += &match issuer {
            "" => format!(" -key {name}.key"),
            _ => {
                self.openssl(&format!("pkey -in {name}.key -pubout -out {name}.public"));
                format!(" -force_pubkey {name}.public -CA {issuer}.pem -CAkey {issuer}.key")
            }
        };
        if !extensions.is_empty() {
            fs::write(self.path("extensions"), extensions.replace(";", "\n").replace("|", ";"))
                .unwrap();
            command += " -extfile extensions";
        }
        self.openssl(&command);
    }

    /// Joins the named certificates, and gives the file's name.
    pub fn bundle(&self, names: &str) -> String {
        let read = |name| fs::read_to_string(self.path(&format!("{name}.pem"))).unwrap();
        let file = format!("{}.bundle", names.replace(' ', "+"));
        fs::write(self.path(&file), String::from_iter(names.split(' ').map(read))).unwrap();
        file
    }

    /// Makes `NAME.p12`, with the key and this chain.
    pub fn pkcs12(&self, name: &str, chain: &str, options: &str) {
        let files = format!("-inkey {name}.key -in {} -out {name}.p12", self.bundle(chain));
        self.openssl(&format!(
            "pkcs12 -export {files} -name {name} -passout pass:{PASSWORD} {options}"
        ));
    }

    pub fn openssl(&self, words: &str) {
        output(&mut self.openssl_command(words));
    }

    pub fn openssl_command(&self, words: &str) -> Command {
        let mut openssl = Command::new("openssl");
        openssl.current_dir(&self.0).args(words.split_whitespace());
        openssl
    }

    pub fn keytool(&self, words: &str) {
        let mut keytool = Command::new("keytool");
        keytool.current_dir(&self.0).args(words.split_whitespace());
        output(keytool.args(["-storepass", PASSWORD, "-noprompt", "-J-XX:TieredStopAtLevel=1"]));
    }
}
