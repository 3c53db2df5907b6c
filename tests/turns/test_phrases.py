"""Files of phrases as people type and save them, and the Portuguese lists."""

import pytest

from duplex import Phrasebook, SetupError
from duplex.turns.overlap import asks_for_silence
from duplex.turns.phrases import words_in
from tests.turns.test_overlap import USUAL, aside


def added_stops(tmp_path, content, encoding="utf-8"):
    (file := tmp_path / "it.toml").write_bytes(content.encode(encoding))
    return Phrasebook(file).everywhere.stops - USUAL.everywhere.stops


@pytest.mark.parametrize(
    "between", [*",;|\t，；、،؛•", " ; ", " / ", " - ", " – ", "! ", "? ", "。", ",\u00a0"]
)
def test_any_usual_mark_parts_phrases(tmp_path, between):
    assert added_stops(tmp_path, f'stops = "fermati{between}un attimo."') == {("fermati",), ("un", "attimo")}


@pytest.mark.parametrize(
    "content",
    [
        '\ufeffstops = "fermati, un po’ più"\r\n',
        '# mine\rstops = ["fermati; un po\' più"]\r',
        'stops = "“fermati”, «un po´ piu\u0300»"',
        'stops = "fer\u00admati, un\u00a0po‘ PIÙ"',
    ],
)
def test_what_an_editor_changes_makes_no_difference(tmp_path, content):
    assert added_stops(tmp_path, content) == {("fermati",), ("un", "po", "più")}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("# mine\nstops = “fermati”", "line 2.*curly quotes"),
        ("stops = [‘fermati’]", "curly quotes"),
        ('stops = "fermati”\nfillers = "ehm"', "line 1.*curly quotes"),
        ('stops = """\nfermati\n”””', "curly quotes"),
        ('stops\u00a0= "fermati"', "NO-BREAK SPACE"),
        ('stops ＝ "fermati"', "FULLWIDTH EQUALS SIGN"),
        ("stops = fermati", "like this"),
        ('stops = "fermati"\nstops = "un po’"\n', "line 2.*each list once"),
        ('stops = "fermati. aspetta"', "'fermati. aspetta'.*commas"),
        ('stops = "fermati/aspetta"', "'fermati/aspetta'.*commas"),
        (f'stops = "{"fermati " * 13}"', "commas.*12 words"),
    ],
)
def test_a_refusal_names_its_cause(tmp_path, content, cause):
    with pytest.raises(SetupError, match=cause) as refusal:
        added_stops(tmp_path, content)
    assert "it.toml" in str(refusal.value) and "UTF-8" not in str(refusal.value)


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_refused_as_such(tmp_path, encoding):
    with pytest.raises(SetupError, match="save the file as UTF-8"):
        added_stops(tmp_path, 'stops = "più"', encoding)


@pytest.mark.parametrize("text", ["Sim.", "Aham, entendi.", "Tá bom.", "Pois é.", "Ótimo, muito obrigada!"])
def test_a_portuguese_acknowledgment_is_an_aside(text):
    assert aside(text)


@pytest.mark.parametrize(
    ("text", "needs_no_answer"),
    [
        *[(text, True) for text in ["Chega!", "Peraí.", "Só um minuto, por favor.", "Não, espera aí."]],
        *[(text, False) for text in ["Não.", "Sim, mas", "O quê?", "Hein?", "Não pare.", "Não sei."]],
    ],
)
def test_a_portuguese_interruption_is_no_aside(text, needs_no_answer):
    assert not aside(text) and asks_for_silence(text, USUAL) is needs_no_answer


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("Eu queria marcar uma consulta com", "never_last"),
        ("Bom dia, eu gostaria", "needs_more"),
        ("Não, é só isso", "endings"),
    ],
)
def test_a_portuguese_turn_is_judged_by_its_own_lists(text, kind):
    assert getattr(USUAL.language_of(words := words_in(text)), kind).end(words)


@pytest.mark.parametrize("text", ["Yes, I do", "Do as I do", "Quiero una mesa para dos"])
def test_portuguese_does_not_claim_its_neighbours_words(text):
    assert not USUAL.language_of(words := words_in(text)).never_last.end(words)
