from console.conversation import Conversation
from console.records import Question
from console.routing.sessions import Sessions, Standing, in_tool_loop, keys_of, previous_turns
from tests.support.rules import chat, requests_of

UP, PRIVATE = Standing("cloud", moved_up=True), Standing(private=True)


def asked(messages, **fields):
    conversation, text = Conversation.around_question(messages)
    return Question("q", text, conversation=conversation, **fields)


def previous(chats):
    return list(previous_turns(list(map(asked, chats))).values())


def note(sessions, messages, standing, name=None):
    sessions.note(keys_of(messages, name, sessions), standing)


def standing(sessions, messages, name=None):
    return sessions.standing(keys_of(messages, name, sessions))


def test_turns_are_linked_through_other_conversations_and_through_trimmed_history():
    first, second = requests_of("a", "b", "result", "c"), requests_of("x", "y")
    assert previous([first[0], second[0], first[1], second[1], *first[2:]]) == [None, None, 0, 1, 2, 4]
    assert previous([*requests_of("a", "b", "c"), chat("a", "d")]) == [None, 0, 1, 2]


def test_requests_that_only_share_worked_examples_are_separate_conversations():
    assert previous([chat("example", "one"), chat("example", "two"), chat("example", "one", "why?")]) == [
        *(None, None, 0)
    ]


def test_conversations_with_the_same_opening_are_told_apart_by_the_first_reply_and_the_system_prompt():
    other_reply = chat("hi", "b")
    other_reply[1]["content"] = "Hello."
    instructed = [{"role": "system", "content": "Be brief."}, *chat("hi", "b")]
    assert previous([chat("hi"), chat("hi", "a"), other_reply, instructed]) == [None, 0, 0, None]


def test_a_repeated_opening_starts_afresh_and_leaves_the_running_conversation_alone():
    sessions = Sessions(10, 60)
    note(sessions, chat("hi"), Standing("edge"))
    note(sessions, chat("hi", "a"), UP)
    assert standing(sessions, chat("hi")) == Standing()
    note(sessions, chat("hi"), Standing("edge"))
    assert standing(sessions, chat("hi", "a", "b")) == UP


def test_a_conversation_that_was_first_met_halfway_outlasts_another_with_its_first_words():
    sessions = Sessions(10, 60)
    note(sessions, chat("hi", "a"), PRIVATE)
    note(sessions, chat("hi"), UP)
    assert standing(sessions, chat("hi", "a", "b")) == PRIVATE
    assert standing(sessions, chat("hi", "other")) == UP


def test_a_log_that_lists_the_newest_first_is_taken_in_the_order_asked():
    turns = [asked(chat(text), session="s", asked_at=at) for text, at in (("c", 3.0), ("b", 2.0), ("a", 1.0))]
    assert list(previous_turns(turns).items()) == [(2, None), (1, 2), (0, 1)]


def test_the_table_is_bounded_and_other_traffic_cannot_push_out_a_private_conversation():
    sessions = Sessions(10, 60)
    note(sessions, chat("mine"), Standing("edge"))
    note(sessions, chat("mine", "secret"), PRIVATE)
    note(sessions, chat("old"), UP, "old")
    for number in range(1000):
        note(sessions, chat(f"other {number}"), UP)
    assert len(sessions) == 12
    assert standing(sessions, chat("mine", "next")).private
    assert standing(sessions, chat("new"), "old") == Standing()


def test_a_turn_that_ends_late_cannot_undo_the_private_mark():
    sessions = Sessions(10, 60)
    note(sessions, chat("a"), PRIVATE, "s")
    note(sessions, chat("b"), UP, "s")
    assert standing(sessions, chat("c"), "s").private


def test_a_conversation_expires_only_when_it_is_idle():
    now = [0.0]
    sessions = Sessions(10, 60, lambda: now[0])
    for turn in requests_of("a", "b", "c", "d"):
        assert standing(sessions, turn) == (UP if now[0] else Standing())
        note(sessions, turn, UP)
        now[0] += 59
    now[0] += 2
    assert standing(sessions, chat("a", "e")) == Standing()
    assert len(sessions) == 0


def test_a_tool_loop_lasts_until_the_user_speaks():
    reminder = [{"role": "system", "content": "Be quick."}]
    assert in_tool_loop(chat("a", "result")) and in_tool_loop(chat("a", "result") + reminder)
    assert not in_tool_loop(chat("a", "result", "b")) and not in_tool_loop(reminder)
