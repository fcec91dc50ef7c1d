//! Whether two of a driver's errors are the same one, told for different tries.
//!
//! Cloud drivers put a request id, a time or a duration into each message, and no two do it alike. So messages are
//! compared word by word, and may differ only in words that look like those.

use kubeweir_record::Text;

pub(super) fn is_same_error(earlier: Text<'_>, later: Text<'_>) -> bool {
    let mut before: Text<'_> = b"";
    words(earlier).count() == words(later).count()
        && words(earlier).zip(words(later)).all(|(one, other)| {
            let before = std::mem::replace(&mut before, one);
            one == other || may_vary(before, [one, other])
        })
}

fn words(message: Text<'_>) -> impl Iterator<Item = Text<'_>> {
    message
        .split(|byte| byte.is_ascii_whitespace() || b"\"',;:=()[]{}<>".contains(byte))
        .filter(|word| !word.is_empty())
}

fn may_vary(before: Text<'_>, versions: [Text<'_>; 2]) -> bool {
    let is_http_error = |word: &Text<'_>| matches!(word, [b'4' | b'5', b'0'..=b'9', b'0'..=b'9']);
    let has_digit = |word: &Text<'_>| word.iter().any(u8::is_ascii_digit);
    // A random id may happen to have no digit, but it follows a word like `RequestID`.
    let before = before.to_ascii_lowercase();
    let is_id = before.ends_with(b"id") && !before.ends_with(b"valid");
    let is_status = versions.iter().all(is_http_error)
        && [&b"code"[..], b"status", b"error", b"http", b"response"].iter().any(|name| before.ends_with(name));
    is_id || (versions.iter().any(has_digit) && !is_status)
}
