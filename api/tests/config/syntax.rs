//! How files are written and saved.

use std::fs;

use kring::internal::parse_properties;
use kring::{Config, Error};

use crate::support::{assert_notice, assert_refused, load, parse, samples, shown};

#[test]
fn javas_syntax_is_read_in_full() {
    for (text, value) in [
        ("client.id=a", "a"),
        ("client.id:a", "a"),
        ("client.id a", "a"),
        (" \t\x0cclient.id \t= \ta  ", "a"),
        ("client.id = = a", "= a"),
        ("client.id", ""),
        ("client.id='a' # b", "'a' # b"),
        ("client\\.\\u0069d=a", "a"),
        ("client.id=a\\tb\\nc\\rd\\fe\\q\\\\\\:", "a\tb\nc\rd\x0ceq\\:"),
        ("client.id=\\u00E9\\ud83d\\ude00", "é😀"),
        ("client.id=a\\\n   b \\\r\n\t#c", "ab #c"),
        ("client.\\\n  id=a\\\\\nacks=1", "a\\"),
        ("client.id=a\\\\\\\nb", "a\\b"),
        ("client.id=a\\\n\nacks=1", "a"),
        ("client.id=a\\", "a"),
        ("\\\n# a\\\nclient.id=b", "b"),
        ("# a \\\nclient.id=b\n  ! c=d", "b"),
        ("acks=bad\rclient.id=a\racks=1\rclient.id=b", "b"),
        ("acks=1\n\u{feff}client.id\u{a0}=\u{a0}a", "a"),
    ] {
        assert_eq!(load(text).unwrap().client_id, value, "{text:?}");
    }
    for escape in ["\\u12", "\\users", "\\u+123", "\\ud83d"] {
        assert_refused(parse(&format!("\nclient.id=s3cret{escape}")), "line 2: \\u");
    }
}

#[test]
fn librdkafkas_files_keep_their_backslashes() {
    let config = parse("client.id=a\\user\\n\\:\\\ncompression.codec=lz4").unwrap();
    assert_eq!(shown(&config, "client.id"), "a\\user\\n:\\");
    assert_eq!(shown(&config, "compression.type"), "lz4");
    assert_notice(&config, "backslashes in client.id");

    let continued = parse("metadata.broker.list=a:1,\\\n  b:2").unwrap();
    assert_eq!(shown(&continued, "bootstrap.servers"), "a:1,b:2");
}

#[test]
fn every_encoding_and_line_ending_reads_alike() {
    let clean = fs::read_to_string(samples().join("confluent-java.properties")).unwrap();
    let expected = parse(&clean).unwrap().effective();
    for ending in ["\n", "\r\n", "\r", " \t\n"] {
        let text = clean.replace('\n', ending);
        let mut files = Vec::new();
        for text in [format!("{text}\x1a"), text.trim_end().into(), text] {
            let marked = format!("\u{feff}{text}");
            files.push(marked.encode_utf16().flat_map(u16::to_le_bytes).collect());
            files.push(marked.encode_utf16().flat_map(u16::to_be_bytes).collect());
            files.extend([marked.into_bytes(), text.into_bytes()]);
        }
        for file in files {
            assert_eq!(parse_properties(&file).unwrap().effective(), expected);
        }
    }
}

fn parse_latin1(text: &str) -> Result<Config, Error> {
    parse_properties(&Vec::from_iter(text.chars().map(|c| u8::try_from(c).unwrap())))
}

#[test]
fn bytes_that_are_not_utf8_do_no_harm_where_they_take_no_effect() {
    for text in [
        "# café",
        "group.id=café",
        "client.id=café",
        "sasl.kerberos.principal=rené",
        "max.block.ms=1\ncompression.codec=café\ncafé=1",
        "sasl.jaas.config=PlainLoginModule required /* é */ username=a password=b user_c='é';",
    ] {
        let config = parse_latin1(&format!("{text}\nclient.id=a")).expect(text);
        assert_eq!(shown(&config, "client.id"), "a");
    }
    let mixed = parse_properties(b"# caf\xe9\nclient.id=caf\xc3\xa9").unwrap();
    assert_eq!(shown(&mixed, "client.id"), "café");
    assert_eq!(load("client.id=\u{fffd}").unwrap().client_id, "\u{fffd}");
}

#[test]
fn bytes_that_are_not_utf8_get_their_line_and_the_remedy() {
    for (text, part) in [
        ("client.id=café", "the value of client.id"),
        ("client.id=a\\\n  é", "the value of client.id"),
        ("sasl.password=s3creté", "the value of sasl.password"),
        ("ssl.ca.location=/café", "the value of ssl.ca.location"),
        (
            "sasl.jaas.config=PlainLoginModule required password='s3creté';",
            "the value of sasl.jaas.config",
        ),
        (
            "sasl.jaas.config=PlainLoginModule required password=s3creté;",
            "the value of sasl.jaas.config",
        ),
        ("s3creté=1", "the key"),
    ] {
        let words = format!("line 2: {part} is not text in UTF-8; save the file as UTF-8");
        assert_refused(parse_latin1(&format!("# é\r\n{text}")), &words);
    }
}

#[test]
fn what_is_not_a_properties_file_is_refused_by_name() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("client.properties");
    assert_refused(Config::from_properties(&path), "client.properties: cannot be read");
    assert_refused(Config::from_properties(directory.path()), "cannot be read");
    for pasted in ["sasl.password=hunter2", "-----BEGIN PRIVATE KEY-----hunter2"] {
        let text = Config::from_properties(pasted).unwrap_err().to_string();
        assert!(text.contains("takes a path") && !text.contains("hunter2"), "{text}");
    }

    let with = |contents: &[u8]| {
        fs::write(&path, contents).unwrap();
        Config::from_properties(&path)
    };
    assert!(with(&vec![b'#'; 1 << 20]).is_ok());
    assert_refused(with(&vec![b'#'; (1 << 20) + 1]), "larger than 1 MiB");
    assert_refused(with(b"\xfe\xed\xfe\xed\0\0\0\x02"), "key store");
    assert_refused(with(b"a\0c\0k\0s\0=\x001\0"), "UTF-16 without a byte-order mark");
    assert_refused(Config::from_properties("/dev/zero"), "larger than 1 MiB");
    assert_refused(with(b"\xff\xfea\0c"), "not text");
    assert_refused(with(b"\n{\"acks\": 1}"), "client.properties: line 2: unknown key");
}
