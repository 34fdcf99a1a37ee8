"""Names for synthetic patients. They are paired at random, so a match with a real person is chance."""

WOMEN = (
    "Adaeze", "Agnieszka", "Annika", "Beatriz", "Birgitta", "Carmela", "Catriona", "Despina", "Eleanor", "Fatima",
    "Francesca", "Gwendolyn", "Henrietta", "Ingeborg", "Jasmina", "Katarzyna", "Lakshmi", "Leonor", "Margaret",
    "Marisol", "Miriam", "Nasrin", "Niamh", "Odette", "Philippa", "Rosalind", "Sunniva", "Theodora", "Valentina",
    "Yolanda",
)  # fmt: skip
MEN = (
    "Alasdair", "Anselm", "Bartholomew", "Bogdan", "Cormac", "Desmond", "Dimitrios", "Emeka", "Fernando", "Gunnar",
    "Hamish", "Ibrahim", "Ignacio", "Joachim", "Kazimierz", "Laurent", "Lorenzo", "Matthias", "Mustafa", "Nikolai",
    "Oswald", "Patrice", "Quentin", "Rajesh", "Rupert", "Stellan", "Thaddeus", "Torsten", "Vittorio", "Wendell",
)  # fmt: skip
FAMILIES = (
    "Abernathy", "Achterberg", "Adeyemi", "Almqvist", "Balogun", "Bergström", "Bianchi", "Blackwood", "Caballero",
    "Castellanos", "Chaudhry", "Dąbrowski", "Delacroix", "Dimitriou", "Eriksen", "Esposito", "Fairweather",
    "Figueiredo", "Fitzgerald", "Gallagher", "Georgiou", "Guerrero", "Halvorsen", "Hargreaves", "Hoffmann", "Ionescu",
    "Iwasaki", "Jankowski", "Jovanović", "Kaplan", "Kavanagh", "Kowalczyk", "Lindqvist", "Lombardi", "MacAllister",
    "Marchetti", "Mendoza", "Müller", "Nakamura", "Nikolaidis", "Novotný", "O'Sullivan", "Okonkwo", "Oyelaran",
    "Papadakis", "Pemberton", "Petrović", "Quintero", "Rahimi", "Ravenscroft", "Rousseau", "Sandoval", "Schneider",
    "Sørensen", "Subramanian", "Szabó", "Thistlewood", "Takahashi", "Underhill", "Valdés", "Vasquez", "Villanueva",
    "Wainwright", "Whitaker", "Wiśniewski", "Yamamoto", "Yavuz", "Zielinski", "Zimmermann",
)  # fmt: skip
