# The lab's own suite: one tool that fetches one field of one project, asked for in six templates.
# For each field, the first template uses the field's own word, and the second doesn't.
projects: [Atlas, Boreas, Delta, Kartal, Lodos, Mercan, Orion, Poyraz, Toros, Vega]
tr:
  tool: proje_bilgisi_getir
  about: Bir projenin tek bir bilgisini getirir.
  project: {name: proje, about: Projenin adı.}
  field:
    name: alan
    about: "İstenen bilgi. Para ve bütçe için butce, kişi sayısı için personel, zaman için sure."
  templates:
    butce: ["{} projesinin bütçesi ne kadar?", "{} projesine ne kadar para ayrıldı?"]
    personel: ["{} projesinin personel sayısı nedir?", "{} projesinde kaç kişi çalışıyor?"]
    sure: ["{} projesinin süresi nedir?", "{} projesi kaç ayda biter?"]
  aliases: {butce: [bütçe], personel: [], sure: [süre]}
  blamed: bütçe
  # Each noun, alone and with each qualifier, is another field.
  nouns: [durum, yonetici, musteri, konum, risk, oncelik, sozlesme, fatura, tedarikci, ekipman,
          lisans, rapor, hedef, kapsam, kalite, onay, denetim, belge, teslimat, toplanti]
  qualifiers: [kodu, notu, tarihi, turu, sayisi, listesi, ozeti, sahibi, gecmisi]
en:
  tool: get_project_field
  about: Fetch one fact about a project.
  project: {name: project, about: The project's name.}
  field:
    name: field
    about: "The fact to fetch: budget for money, staff for the number of people, duration for time."
  templates:
    budget: ["What is the budget of project {}?", "How much money was set aside for project {}?"]
    staff: ["What is the staff count of project {}?", "How many people work on project {}?"]
    duration: ["What is the duration of project {}?", "How many months will project {} take?"]
  aliases: {}
  blamed: money
  nouns: [status, manager, client, location, risk, priority, contract, invoice, supplier, equipment,
          licence, report, goal, scope, quality, approval, audit, document, delivery, meeting]
  qualifiers: [code, note, date, type, count, list, summary, owner, history]
