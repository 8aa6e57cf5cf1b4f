import pytest

from console.graders.choosing import grader_for
from console.records import Question


@pytest.mark.parametrize(
    ("reply", "gold"),
    [
        *(
            (reply, "3.5")
            for reply in (r"It is $3\frac{1}{2}$.", "3½", "3 ½ cups", r"\boxed{\dfrac72}", "3,5")
        ),
        *(
            (reply, "-0.75")
            for reply in (r"\boxed{\frac{3}{-4}}", r"$-\tfrac{3}{4}$", "-¾", r"\(\frac{-3}{4}\)")
        ),
        *(
            (reply, "-9")
            for reply in ("It is −9 °C.", "The answer is negative 9.", "温度是-9度", "零下9度", "－９")
        ),
        *((reply, "-9") for reply in (r"\boxed{-9}", r"\boxed{x = -9}", "Die Antwort ist minus 9.")),
        *((reply, "12") for reply in ("It is 12 cm².", r"\boxed{12\text{ cm}^2}", r"$12\,\mathrm{m}^{3}$")),
        *(
            (reply, "12")
            for reply in ("It is 12 m s^-1.", "12 g of CO_2", r"\boxed{12^\circ}", "١٢", "१२", "๑๒")
        ),
        *(
            (reply, "12")
            for reply in ("答案是十二。", "十二个", r"\boxed{\text{12 apples}}", r"\boxed{\mathbf{12}}")
        ),
        *(
            (reply, "4500")
            for reply in ("4.5 × 10³", r"4.5\cdot10^{3}", "4.5 x 10^3", "4.5e3", "4'500", "4 500")
        ),
        *((reply, "4500") for reply in (r"\boxed{4{,}500}", r"\boxed{4,\!500}", "4\u202f500", "４，５００")),
        *((reply, "4500") for reply in ("Die Antwort ist 4.500.", "Son 4.500,00 euros.", r"\boxed{\$4,500}")),
        ("Es sind 1,250 Liter.", "1.25"),
        ("It is 1.250 litres.", "1.25"),
        ("0,125", "0.125"),
        *(
            (rf"\boxed{{{boxed}}}", "18")
            for boxed in (r"18 \text{ N}", r"18\ \Omega", r"\approx 18", "18 分钟")
        ),
        ("The answer is 12, since 12 / 3 = 4.", "12"),
        ("She makes **$18** by selling 9 eggs.", "18"),
        *((r"It is $\frac{1}{3} \approx 0.33$.", gold) for gold in ("1/3", "0.33")),
        *((reply, "0.75") for reply in ("three quarters", r"${3 \over 4}$", "四分之三")),
        ("It is 100 degrees Celsius.", "100°C"),
        (r"1 + 2 = 3, so \boxed{120^\circ}", "120"),
        (r"1 + 2 = 3, so \boxed{4.5\times10^3}", "4500"),
        (r"$2 \times 10^{-3}$", "0.002"),
        *((reply, "125000") for reply in ("₹1,25,000", "12.5万", "12万5000円", "1.25 lakh", "125 thousand")),
        ("重5千克", "5"),
        ("The chance is 25%.", "0.25"),
        ("0.25", "25%"),
        ("0.333333", "1/3"),
        ("1/3", "0.333333333333333"),
        ("0.3", "0.30000000000000004"),
        (r"\boxed{2^{10}}", "1024"),
        (r"The answer is $\sqrt{16}$.", "4"),
        ("The answer is 1/2 or 0.5.", "0.5"),
        *(("She has 9 left.", gold) for gold in ("9 (pears)", "9 pears", "9个", r"9\text{ pears}", "$9$")),
        ("It is 5 kilometres.", "5 km"),
        ("48 degrees", r"48^\circ"),
        ("12.6", r"12\frac{3}{5}"),
        ("12500", "12 500"),
    ],
)
def test_a_number_is_read_however_it_is_written(reply, gold, graded):
    assert graded(reply, gold).status == "correct"


@pytest.mark.parametrize(
    ("reply", "golds"),
    [
        *(
            (reply, "4 2")
            for reply in (r"\boxed{4\sqrt{2}}", "The answer is 4√2.", "It is 4*sqrt(2)", r"$4 \sqrt 2$")
        ),
        *(
            (reply, "3")
            for reply in ("The area is 3π.", r"Answer: 3\pi", "3 pi", "So 3x.", r"\boxed{3!}", "√3")
        ),
        *(
            (reply, "3")
            for reply in (r"\boxed{x < 3}", r"\boxed{3i}", r"\boxed{\ln 3}", r"\boxed{3k}", "e^3")
        ),
        *(
            (reply, "2 10")
            for reply in ("The answer is 2^10.", "2¹⁰", r"It has $2^{10}$ subsets.", "It is 2**10.")
        ),
        *(
            (reply, "3 4")
            for reply in (r"\boxed{(3, 4)}", r"\boxed{3} or \boxed{4}", "The answer is 3 or 4.")
        ),
        *(
            (reply, "3 4")
            for reply in (r"$\frac{\sqrt{3}}{4}$", r"The answer is $3 + \sqrt{4}$.", r"\boxed{3:4}")
        ),
        *(
            (reply, "3 4")
            for reply in ("The answer is (3, 4).", "The answer is 3:4.", "The answer is 3 - 4i.")
        ),
        (r"It is \frac{\pi}{4}.", "4"),
        ("The answer is 3 + 4.", "3 4 7"),
        ("It is 2½.", "2 1 0.5"),
        ("Die Antwort ist 2,5.", "2 5 25"),
        ("It is 2.500 metres.", "2500"),
        *(
            (f"The answer is {said}.", "2")
            for said in ("ln 2", "x/2", "2(x+1)", "2t + 1", "x > 2", "not 2", "2-3")
        ),
        *((reply, "0 1") for reply in ("0 or 1", "It is between 0 and 1.", "0, 1", "one half")),
        ("0.333", "1/3"),
        ("0.0000671", "0.0000672"),
        ("The answer is 1234567.", "1234568"),
    ],
)
def test_a_number_inside_something_larger_is_not_the_answer(reply, golds, graded):
    for gold in golds.split():
        assert graded(reply, gold).status in ("wrong", "unparsed"), gold


def test_another_unit_is_another_answer(graded):
    assert graded("It takes 3 weeks.", "3 days").status == "wrong"
    for reply, gold in (("4 June", "4 July"), ("40°C", "-40°C"), ("30 °F", "30 degrees celsius")):
        assert graded(reply, gold).status == "wrong"


def test_a_list_is_a_set_unless_its_order_is_asked_for(graded):
    assert graded("3, 2, 1", "1, 2, 3", text="Which are the roots?").status == "correct"
    assert graded("3, 2, 1", "1, 2, 3", text="Sort 2, 3 and 1.").status == "wrong"


def test_the_questions_own_formula_is_no_answer(graded):
    assert graded(r"\boxed{2^{10}}", "1024", text="What is $2^{10}$?").status == "wrong"


@pytest.mark.parametrize(
    ("gold", "right", "wrong"),
    [
        ("(3,-5)", "The point is (3, -5).", r"\boxed{(-5,3)}"),
        ("(1,2)", r"\boxed{\left(1, 2\right)}", r"\boxed{(2,1)}"),
        ("(3,4]", r"The answer is $(3, 4]$.", r"\boxed{[3,4]}"),
        (r"2\sqrt{2}", r"\boxed{\sqrt{8}}", "2"),
        (r"\sqrt{3}", "It is √3.", r"\boxed{5\sqrt{3}}"),
        ("sqrt(3)/2", r"So we get \[ \frac{\sqrt{3}}{2} \]", "sqrt(3)"),
        ("x<4", "4 > x", "x <= 4"),
        ("x ≥ -2", r"The solution is $x \geq -2$.", "x ≥ 2"),
        (r"\frac{\pi}{4}", "The answer is **pi/4** radians.", "π/2"),
        ("2π", r"Final answer:\n\[\n2\pi\n\]".replace(r"\n", "\n"), "2"),
        ("x^2-1", "It factors as (x-1)(x+1).", "x²+1"),
        ("x^10", r"\boxed{x^{10}}", r"\boxed{x}"),
        ("2x", "The derivative of $x^2$ is $2x$ for any $x$.", "It is 2x + 1."),
        ("O(n^2)", "It takes O(n²) time.", "O(n)"),
        ("2k+2", "2(k+1)", "2k"),
        ("6 - 5i", r"\boxed{-5i + 6}", r"\boxed{6 + 5i}"),
        ("y = 2x + 3", r"\boxed{y = 3 + 2x}", r"\boxed{y = 2x - 3}"),
        ("x=5", "The answer is 5.", "x = -5"),
        ("1,-2", r"\boxed{-2} and \boxed{1}", r"\boxed{1}"),
        ("3, 5, 7", "The answer is $7$, $5$ and $3$.", r"\boxed{3, 5}"),
        (r"\{1, 2\}", r"\boxed{\{2, 1\}}", r"\boxed{\{1, 2, 3\}}"),
        (r"(2,\infty)", "(2, ∞)", r"\boxed{[2,\infty)}"),
        (r"\text{east}", r"\boxed{\text{East}}", r"\boxed{\text{seat}}"),
        (r"\text{(B)}", r"\boxed{B}", r"\boxed{\textbf{(C)}}"),
        (
            r"\begin{pmatrix} 1 \\ 2 \end{pmatrix}",
            r"\boxed{\begin{bmatrix}1\\2\end{bmatrix}}",
            r"\boxed{(2, 1)}",
        ),
    ],
)
def test_formulas_are_compared_by_value(gold, right, wrong, graded):
    assert (graded(right, gold).status, graded(wrong, gold).status) == ("correct", "wrong")


def test_a_dataset_of_mathematics_makes_formulas_of_golds_that_could_be_text(graded):
    assert graded(r"\boxed{t \cdot 4}", "4t", among=[r"\sqrt{2}"]).status == "correct"
    assert graded(r"\boxed{4}", "4t", among=[r"\sqrt{2}"]).status == "wrong"
    assert graded(r"\boxed{101_3}", "101_2", among=[r"\sqrt{2}"]).status == "wrong"
    assert graded("It is Evelyn.", "Evelyn", among=[r"\sqrt{2}"]).status == "correct"


def test_a_formula_that_is_cut_off_is_not_guessed_at(graded):
    for reply in (r"So $x = \sqrt{3}$, and", r"The answer is \boxed{\sqrt{3}", r"The answer is \sqrt{3}"):
        assert graded(reply, r"\sqrt{3}", finish="length").status == "truncated"
    assert graded("I cannot say.", r"\sqrt{3}").status == "unparsed"


@pytest.mark.parametrize(
    "gold",
    [
        "C++",
        "R2-D2",
        "2020-01-05",
        "1990-1995",
        "10:30",
        "H2O",
        "AC/DC",
        "x-ray",
        "U.S.",
        "1990s",
        r"C:\temp",
        "<br>",
    ],
)
def test_text_with_signs_in_it_is_not_taken_for_a_formula(gold):
    assert grader_for(Question("1", "Which?", gold), "auto") == "text"
