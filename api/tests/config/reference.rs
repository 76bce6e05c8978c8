//! Keeps docs/configuration.md in step with the code.

use std::collections::BTreeSet;
use std::fs;

use kring::Config;
use kring::internal::property_names;

fn read(path: &str) -> String {
    fs::read_to_string(format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

/// The words in backticks of each cell, for each row of the table under a heading.
fn rows(heading: &str) -> Vec<Vec<Vec<String>>> {
    let page = read("../docs/configuration.md");
    let section = page.split("\n## ").find(|section| section.starts_with(heading)).unwrap();
    let words = |cell: &str| cell.split('`').skip(1).step_by(2).map(String::from).collect();
    let lines = section.lines().take_while(|line| !line.starts_with('#'));
    let rows = lines.filter(|line| line.starts_with("| ") && line.contains('`'));
    rows.map(|row| row.split('|').skip(1).map(words).collect()).collect()
}

#[test]
fn the_tables_list_exactly_the_keys_that_the_code_knows() {
    let rows = [rows("Settings"), rows("Security keys")].concat();
    let documented = BTreeSet::from_iter(rows.iter().flat_map(|row| row[1..3].concat()));
    assert_eq!(documented, property_names().map(String::from).collect());
}

#[test]
fn the_table_lists_every_method() {
    let rows = [rows("Settings"), rows("Security keys")].concat();
    let documented = BTreeSet::from_iter(rows.iter().flat_map(|row| row[0].clone()));
    let source = read("src/config/builder.rs");
    let methods = source.split("pub fn ").skip(1).filter_map(|rest| rest.split('(').next());
    assert_eq!(documented, methods.map(String::from).collect());
}

#[test]
fn the_table_gives_each_default() {
    let rows = rows("Settings");
    for (key, default) in Config::new("").effective() {
        if default.is_empty() || key == "security.protocol" {
            continue;
        }
        let row = rows.iter().find(|row| row[1..3].concat().contains(&key)).expect(&key);
        assert_eq!(row[3].first(), Some(&default), "{key}");
    }
}
