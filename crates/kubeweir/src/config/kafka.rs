//! The `kafka` section. It says where secrets are, and never holds one.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::env;
use std::path::PathBuf;

use kubeweir_engine::FORMAT_VERSION;
use kubeweir_kafka::{ClientCertificate, Owner, PasswordMechanism, Security, Source, Username, msk_region};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer};

use super::Config;
use super::values::{self, Broker, ByteSize, List, TopicName};

const DEFAULT_TOPIC: &str = "kubeweir";

#[derive(Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Kafka {
    #[serde(deserialize_with = "values::not_empty")]
    pub(crate) brokers: Option<List<Broker>>,
    topic: Option<TopicName>,
    delivery: Option<Delivery>,
    buffer_bytes: Option<ByteSize>,
    /// TLS is on once this or `sasl` is set, unless `enabled` is false.
    #[serde(deserialize_with = "on_even_if_empty")]
    tls: Option<Tls>,
    sasl: Option<Sasl>,
    /// Further librdkafka settings. Those that would break the guarantee, or hold a secret, are refused.
    properties: Option<Properties>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Delivery {
    ExactlyOnce,
    AtLeastOnce,
}

// `None` where it is turned off.
#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "TlsKeys")]
#[schemars(with = "TlsKeys")]
struct Tls(Option<kubeweir_kafka::Tls>);

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct TlsKeys {
    enabled: Option<bool>,
    /// The CAs to trust, as PEM. By default, the system's roots.
    ca_file: Option<PathBuf>,
    /// A client certificate and any intermediates, as PEM.
    cert_file: Option<PathBuf>,
    /// The client certificate's key, as PEM.
    key_file: Option<PathBuf>,
    key_password_file: Option<PathBuf>,
    key_password_env: Option<String>,
}

/// A `tls:` whose keys are all commented out must not turn into plaintext.
fn on_even_if_empty<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Tls>, D::Error> {
    Ok(Option::deserialize(deserializer)?.or_else(|| Some(Tls(Some(kubeweir_kafka::Tls::default())))))
}

impl TryFrom<TlsKeys> for Tls {
    type Error = String;

    fn try_from(keys: TlsKeys) -> Result<Self, String> {
        let key_password = source("keyPassword", keys.key_password_file, keys.key_password_env)?;
        let client = match (given(keys.cert_file), given(keys.key_file), key_password) {
            (Some(cert_file), Some(key_file), key_password) => {
                Some(ClientCertificate { cert_file, key_file, key_password })
            }
            (None, None, None) => None,
            _ => return Err("a client certificate needs both certFile and keyFile".into()),
        };
        let tls = kubeweir_kafka::Tls { ca_file: given(keys.ca_file), client };
        match keys.enabled {
            None | Some(true) => Ok(Self(Some(tls))),
            Some(false) if tls == kubeweir_kafka::Tls::default() => Ok(Self(None)),
            Some(false) => Err("it is turned off, yet names files: remove them, or set enabled to true".into()),
        }
    }
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "SaslKeys")]
#[schemars(with = "SaslKeys")]
struct Sasl(kubeweir_kafka::Sasl);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct SaslKeys {
    /// One of plain, scram-sha-256, scram-sha-512, oauthbearer and aws-msk-iam, in any case.
    mechanism: String,
    username: Option<String>,
    username_file: Option<PathBuf>,
    username_env: Option<String>,
    password_file: Option<PathBuf>,
    password_env: Option<String>,
    /// For oauthbearer: OIDC client credentials.
    oauth: Option<OauthKeys>,
    /// For aws-msk-iam. By default, the one in the brokers' names, else AWS_REGION.
    region: Option<String>,
}

impl TryFrom<SaslKeys> for Sasl {
    type Error = String;

    fn try_from(keys: SaslKeys) -> Result<Self, String> {
        use kubeweir_kafka::Sasl::{AwsMskIam, Oauth, Password};

        let username = match (given(keys.username), source("username", keys.username_file, keys.username_env)?) {
            (Some(_), Some(_)) => return Err("set only one of username, usernameFile and usernameEnv".into()),
            (named, stored) => named.map(Username::Named).or(stored.map(Username::Stored)),
        };
        let password = source("password", keys.password_file, keys.password_env)?;
        let name = keys.mechanism.trim().to_ascii_lowercase().replace('_', "-");
        let takes = |keys: &str| Err(format!("{name} takes {keys}, and no other keys"));
        let others = (username, password, keys.oauth, given(keys.region));
        let mechanism = match (name.as_str(), others) {
            ("oauthbearer", (None, None, Some(oauth), None)) => return Ok(Self(Oauth(oauth.try_into()?))),
            ("oauthbearer", _) => return takes("an oauth section"),
            ("aws-msk-iam", (None, None, None, region)) => {
                return Ok(Self(AwsMskIam { region: region.unwrap_or_default() }));
            }
            ("aws-msk-iam", _) => return takes("at most a region"),
            ("plain", others) => (PasswordMechanism::Plain, others),
            ("scram-sha-256", others) => (PasswordMechanism::ScramSha256, others),
            ("scram-sha-512", others) => (PasswordMechanism::ScramSha512, others),
            _ => {
                let known = "plain, scram-sha-256, scram-sha-512, oauthbearer, aws-msk-iam";
                return Err(format!("unknown mechanism {name:?}, expected one of {known}"));
            }
        };
        match mechanism {
            (mechanism, (Some(username), Some(password), None, None)) => {
                Ok(Self(Password { mechanism, username, password }))
            }
            _ => takes("a username and a passwordFile or passwordEnv"),
        }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct OauthKeys {
    token_url: String,
    client_id: String,
    client_secret_file: Option<PathBuf>,
    client_secret_env: Option<String>,
    /// Several are separated by spaces.
    scope: Option<String>,
    audience: Option<String>,
    /// The CAs to trust for the token URL, as PEM. By default, the system's roots.
    ca_file: Option<PathBuf>,
}

impl TryFrom<OauthKeys> for kubeweir_kafka::Oauth {
    type Error = String;

    fn try_from(keys: OauthKeys) -> Result<Self, String> {
        let is_plain_url = |url: &http::Uri| {
            // The client secret goes in the request, so only a proxy in the same pod may be asked in the clear.
            let is_local = matches!(url.host(), Some("localhost" | "127.0.0.1" | "[::1]"));
            matches!((url.scheme_str(), is_local), (Some("https"), _) | (Some("http"), true))
                && url.authority().is_some_and(|authority| !authority.as_str().contains('@'))
        };
        let token_url = keys.token_url.trim().parse().ok().filter(is_plain_url);
        let client_secret = source("oauth.clientSecret", keys.client_secret_file, keys.client_secret_env)?;
        Ok(Self {
            // The URL is not repeated, since it may hold a password.
            token_url: token_url
                .ok_or("oauth.tokenUrl must be an https:// URL, or http:// on localhost, with no user or password")?,
            client_id: keys.client_id,
            client_secret: client_secret.ok_or("set oauth.clientSecretFile or oauth.clientSecretEnv")?,
            scope: given(keys.scope),
            audience: given(keys.audience),
            ca_file: given(keys.ca_file),
        })
    }
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "BTreeMap<String, String>")]
#[schemars(with = "BTreeMap<String, Scalar>")]
struct Properties(kubeweir_kafka::Properties);

struct Scalar;

impl JsonSchema for Scalar {
    fn schema_name() -> Cow<'static, str> {
        "Scalar".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": ["string", "number", "boolean"] })
    }
}

impl TryFrom<BTreeMap<String, String>> for Properties {
    type Error = String;

    fn try_from(written: BTreeMap<String, String>) -> Result<Self, String> {
        // Helm writes large integers as 1e+06, which librdkafka would take for 1.
        let plain = |value: String| match value.parse::<f64>() {
            Ok(number) if value.contains("e+") => number.to_string(),
            _ => value,
        };
        let properties = kubeweir_kafka::Properties::new(written.into_iter().map(|(name, value)| (name, plain(value))));
        properties.map(Self).map_err(|error| error.to_string().replace("\nfix: ", ": "))
    }
}

/// A template writes a value that is not set as an empty one.
fn given<T: Default + PartialEq>(value: Option<T>) -> Option<T> {
    value.filter(|value| *value != T::default())
}

fn source(key: &str, file: Option<PathBuf>, variable: Option<String>) -> Result<Option<Source>, String> {
    match (given(file), given(variable)) {
        (Some(_), Some(_)) => Err(format!("set only one of {key}File and {key}Env")),
        (file, variable) => Ok(file.map(Source::File).or(variable.map(Source::Env))),
    }
}

impl Kafka {
    pub(crate) fn security(&self) -> Security {
        let mut sasl = self.sasl.as_ref().map(|sasl| sasl.0.clone());
        if let Some(kubeweir_kafka::Sasl::AwsMskIam { region }) = &mut sasl
            && region.is_empty()
        {
            let in_names = self.brokers().find_map(msk_region).map(str::to_owned);
            *region = in_names.or_else(|| env::var("AWS_REGION").ok()).unwrap_or_default();
        }
        // A password or a token goes out in the clear only where that is asked for.
        let tls = self.tls.as_ref().map_or_else(|| sasl.as_ref().map(|_| Default::default()), |tls| tls.0.clone());
        Security { tls, sasl }
    }

    fn brokers(&self) -> impl Iterator<Item = &str> {
        self.brokers.iter().flat_map(|list| &list.0).map(|broker| broker.0.as_str())
    }
}

impl Config {
    pub(crate) fn kafka_settings(&self, owner: Owner) -> kubeweir_kafka::Settings {
        let Kafka { topic, delivery, buffer_bytes, properties, .. } = &self.kafka;
        let brokers = self.kafka.brokers().map(str::to_owned).collect();
        let topic = topic.as_ref().map_or(DEFAULT_TOPIC, |topic| &topic.0).to_owned();
        let mut settings = kubeweir_kafka::Settings::new(brokers, topic, owner, self.instance(), FORMAT_VERSION);
        settings.topics.extend(self.routed_topics(&settings.topics[0]));
        settings.delivery = delivery.map_or(settings.delivery, |delivery| match delivery {
            Delivery::ExactlyOnce => kubeweir_kafka::Delivery::ExactlyOnce,
            Delivery::AtLeastOnce => kubeweir_kafka::Delivery::AtLeastOnce,
        });
        settings.buffer_bytes = buffer_bytes.as_ref().map_or(settings.buffer_bytes, |size| size.0);
        settings.is_throwaway = self.is_demo;
        settings.security = self.kafka.security();
        settings.properties = properties.as_ref().map(|properties| properties.0.clone()).unwrap_or_default();
        settings
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kafka(keys: &str) -> Result<Kafka, String> {
        Config::parse(format!("kafka: {{{keys}}}").as_bytes()).map(|config| config.kafka)
    }

    #[test]
    fn credentials_go_over_tls_unless_that_is_turned_off() {
        let scram = "sasl: {mechanism: SCRAM-SHA-512, username: a, passwordEnv: B, passwordFile: ''}";
        let msk = "brokers: b-1.x.c2.kafka.eu-west-1.amazonaws.com:9098, sasl: {mechanism: AWS_MSK_IAM}";
        let meanings = [
            ("topic: a", "no TLS"),
            ("tls: {}", "TLS"),
            ("tls: {certFile: a, keyFile: b}", "TLS and a client certificate"),
            (scram, "TLS, by SASL SCRAM-SHA-512"),
            (&format!("{scram}, tls: {{enabled: false}}"), "no TLS, by SASL SCRAM-SHA-512"),
            (msk, "TLS, by AWS IAM in eu-west-1"),
        ];
        for (keys, meaning) in meanings {
            assert_eq!(kafka(keys).unwrap().security().to_string(), meaning);
        }
    }

    #[test]
    fn a_mistake_is_named_and_no_secret_is_repeated() {
        let mistakes = [
            ("sasl: {mechanism: plain, username: a, password: hunter2}", "passwordFile"),
            ("sasl: {mechanism: plain, username: a}", "kafka.sasl: plain takes a username and a passwordFile"),
            ("sasl: {mechanism: plain, username: a, passwordFile: b, passwordEnv: C}", "only one of passwordFile"),
            ("sasl: {mechanism: gssapi}", "expected one of plain"),
            ("sasl: {mechanism: aws-msk-iam, username: a}", "at most a region"),
            ("sasl: {mechanism: oauthbearer, oauth: {tokenUrl: 'https://a:hunter2@b', clientId: c}}", "tokenUrl"),
            ("tls: {certFile: a}", "kafka.tls: a client certificate needs both"),
            ("tls: {enabled: false, caFile: a}", "turned off"),
            ("properties: {sasl.password: hunter2}", "kafka.properties: \"sasl.password\" has a key of its own"),
            ("properties: {acks: 1}", "\"acks\" could lose"),
        ];
        for (keys, words) in mistakes {
            let complaint = kafka(keys).unwrap_err();
            assert!(complaint.contains(words) && !complaint.contains("hunter2"), "{complaint}");
        }
    }

    #[test]
    fn a_property_means_the_same_as_text_or_as_helm_writes_it() {
        let text = kafka("properties: {socket.send.buffer.bytes: '1000000', socket.nagle.disable: 'true'}").unwrap();
        assert_eq!(kafka("properties: {socket.send.buffer.bytes: 1e+06, socket.nagle.disable: true}").unwrap(), text);
    }
}
