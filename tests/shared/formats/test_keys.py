import pytest

from orbayes.shared import OrbayesError
from orbayes.shared.formats.keys import generate_keys, load_keyring, load_signing_key

# RFC 8032, section 7.1, test 1.
SECRET = "9d61b19deffd5a60ba844af492ec2cc44449c5697b326919703bac031cae7f60"
PUBLIC = "d75a980182b10ab7d54bfed3c964073a0ee172f3daa62325af021a68f707511a"


def test_the_secret_key_is_private_and_pairs_with_the_public_one(tmp_path):
    secret, public = generate_keys(tmp_path / "sat.v2")
    assert (secret.name, public.name) == ("sat.v2.key", "sat.v2.pub")
    assert secret.stat().st_mode & 0o777 == 0o600
    assert [load_signing_key(secret).verify_key] == list(load_keyring([public]))


@pytest.mark.parametrize("existing", ["mission.key", "mission.pub"])
def test_neither_half_is_written_if_one_exists(tmp_path, existing):
    (tmp_path / existing).write_text("precious")
    with pytest.raises(OrbayesError, match="already exists"):
        generate_keys(tmp_path / "mission")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["precious"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_key_is_an_ed25519_seed_however_an_editor_saved_it(tmp_path, encoding):
    (tmp_path / "k").write_text(f"\r\norbayes-secret-key v1 {SECRET.upper()} \r\n", encoding)
    assert bytes(load_signing_key(tmp_path / "k").verify_key).hex() == PUBLIC


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (f"orbayes-secret-key v1 {SECRET}", "is a secret key, but the public key is needed"),
        (f"orbayes-public-key v1 {PUBLIC[:-1]}", "damaged"),
        (f"orbayes-public-key v3 {PUBLIC}", "version 3"),
        ("ssh-ed25519 AAAA", "not an Orbayes key"),
    ],
)
def test_a_wrong_key_file_is_named_for_what_it_is(tmp_path, text, reason):
    (tmp_path / "k").write_text(text)
    with pytest.raises(OrbayesError, match=reason):
        load_keyring([tmp_path / "k"])
