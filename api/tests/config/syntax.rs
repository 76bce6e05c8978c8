//! How files are written and saved.

use std::fs;

use kring::Config;
use kring::internal::parse_properties;

use crate::{assert_notice, assert_refused, load, parse, samples, shown};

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
        let mut files = vec![text.chars().map(|c| u8::try_from(c).unwrap()).collect::<Vec<_>>()];
        for text in [format!("\u{feff}{text}"), format!("{text}\x1a"), text.trim_end().into()] {
            files.push(text.encode_utf16().flat_map(u16::to_le_bytes).collect());
            files.push(text.encode_utf16().flat_map(u16::to_be_bytes).collect());
            files.push(text.into_bytes());
        }
        for file in files {
            assert_eq!(parse_properties(&file).unwrap().effective(), expected);
        }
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
    assert_refused(with(&vec![b'#'; (1 << 20) + 1]), "over 1 MiB");
    assert_refused(with(b"\xfe\xed\xfe\xed\0\0\0\x02"), "key store");
    assert_refused(with(b"\xff\xfea\0c"), "not text");
    assert_refused(with(b"\n{\"acks\": 1}"), "client.properties: line 2: unknown key");
}
