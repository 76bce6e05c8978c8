//! Which client a file is for, and which of its keys that client would pass over.

use super::dialect::{DIALECT, DIALECTS, Dialect};
use super::fields::Config;
use super::problem::Problem;
use super::properties::Property;
use super::{keys, typos, values};

/// Java's consumer has it, so it does not show a dialect. Java's producer ignores it.
const NOT_FOR_JAVAS_PRODUCER: &str = "allow.auto.create.topics";

const TOOL: &str = "the command";

pub(super) struct FileDialect {
    pub dialect: Dialect,
    /// The key that shows it.
    pub shown_by: String,
}

impl FileDialect {
    /// librdkafka refuses a key of Java's, while Java ignores one of librdkafka's. So any one of
    /// Java's decides.
    pub fn of(entries: &[Property]) -> Self {
        let stated = entries.iter().find(|it| it.key == DIALECT);
        if let Some(Ok(dialect)) = stated.map(|it| values::one_of(it.value.trim(), DIALECTS)) {
            return Self { dialect, shown_by: DIALECT.into() };
        }
        let first_of = |dialect| {
            let is_its = |key: &&str| keys::is_of(dialect, key);
            let mut all = entries.iter().map(|it| it.key.as_str()).filter(is_its);
            let key = all.clone().find(|key| is_serializer(key)).or_else(|| all.next())?;
            Some(Self { dialect, shown_by: key.into() })
        };
        let neither = Self { dialect: Dialect::Either, shown_by: String::new() };
        first_of(Dialect::Java).or_else(|| first_of(Dialect::Librdkafka)).unwrap_or(neither)
    }

    /// Java's tools set the serializers themselves, so their properties need none of Java's keys.
    /// They are Java's unless they say otherwise, or Java could not connect with them.
    pub fn of_tool(entries: &[Property]) -> Self {
        let is_for_connecting = |Property { key, .. }: &Property| {
            ["sasl.", "ssl.", "metadata.broker.list"].iter().any(|it| key.starts_with(it))
                && keys::is_of(Dialect::Librdkafka, key)
        };
        match Self::of(entries) {
            file if file.dialect == Dialect::Java || file.shown_by == DIALECT => file,
            file if entries.iter().any(is_for_connecting) => file,
            _ => Self { dialect: Dialect::Java, shown_by: TOOL.into() },
        }
    }

    /// Tells whether the property is to be passed over, and then notes that. `place` stands for a
    /// key that cannot be shown.
    pub fn skips(
        &self,
        config: &mut Config,
        (key, value): (&str, &str),
        place: &str,
        all: &[Property],
    ) -> Result<bool, Problem> {
        let Some((its, _)) = keys::find(key) else {
            let is_quotable = values::is_name(key) && key.contains('.') && !value.trim().is_empty();
            let is_ignored = match self.dialect {
                Dialect::Java => true,
                Dialect::Either => values::is_name(key),
                Dialect::Librdkafka => false,
            };
            // With no `=`, a key runs into its value.
            let lacks_sign =
                value.is_empty() && keys::names().any(|it| it.contains('.') && key.starts_with(it));
            if !is_ignored
                || lacks_sign
                || typos::is_near_miss(key, |real| all.iter().any(|it| it.key == real))
            {
                return Err(typos::unknown(key, is_quotable));
            }
            // It may be a stray piece of a password.
            if is_quotable {
                config.skipped.insert(key.into());
            } else {
                config.skipped_places.push(place.into());
            }
            return Ok(true);
        };
        let its = if key == NOT_FOR_JAVAS_PRODUCER { Dialect::Librdkafka } else { its };
        if its == self.dialect || its == Dialect::Either || self.dialect == Dialect::Either {
            return Ok(false);
        }
        // Only a Java program has use for a serializer. Without one, the file may be kring's alone.
        let is_certain = is_serializer(&self.shown_by) || self.shown_by == DIALECT;
        if key == "partitioner" && value.trim() != "murmur2_random" && !is_certain {
            config.implied.undecided_by = Some(format!(
                "partitioner is librdkafka's key and {} is Java's, so the file needs \
                 {DIALECT}=java, librdkafka or both; or else in code,",
                self.shown_by
            ));
        }
        config
            .leftovers
            .get_or_insert_with(|| (self.shown_by.clone(), Vec::new()))
            .1
            .push(key.into());
        Ok(true)
    }
}

fn is_serializer(key: &str) -> bool {
    key.ends_with("serializer")
}

impl Config {
    pub(super) fn leftovers_notice(&self) -> Option<String> {
        let (shown_by, keys) = self.leftovers.as_ref()?;
        let is_javas = self.implied.file_dialect != Some(Dialect::Librdkafka);
        let client = if is_javas { "Java" } else { "librdkafka" };
        Some(format!(
            "{shown_by} shows that the properties are for {client}, whose producer takes no notice \
             of {}; in a file with {DIALECT}=both, they take effect",
            keys.join(", ")
        ))
    }
}
